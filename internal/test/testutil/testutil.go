// Package testutil has the helpers that tests of every package share.
package testutil

import (
	"os"
	"path/filepath"
)

// T is the part of testing.TB that the helpers use. A property test's *rapid.T implements it too.
type T interface {
	Helper()
	Fatal(args ...any)
}

// NoError stops the test if err is not nil.
func NoError(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns value, and panics if err is not nil. Go cannot pass a T beside the two results of a call.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// WriteFile writes a file and creates its parent directories. It returns path.
func WriteFile[Content ~string | ~[]byte](t T, path string, content Content, mode os.FileMode) string {
	t.Helper()
	NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	NoError(t, os.WriteFile(path, []byte(content), mode))
	return path
}

// ReadFile returns the content of a file.
func ReadFile(t T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	NoError(t, err)
	return string(content)
}
