// Package atomicfile writes files atomically, on every operating system that kubekiln supports.
package atomicfile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// TempPattern is the .gitignore pattern of the temporary files that a killed writer leaves behind.
const TempPattern = "/.*.[0-9]*.tmp"

// File is a temporary file that Commit renames to its destination. Its directory must exist.
type File struct {
	*os.File
	path      string
	mode      fs.FileMode
	committed bool
}

// Create creates a temporary file that will replace path. Defer Discard, write, and then call Commit.
func Create(path string, mode fs.FileMode) (*File, error) {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	return &File{File: f, path: path, mode: mode}, nil
}

// Commit makes the content durable and renames the temporary file to its destination.
func (f *File) Commit() error {
	for _, step := range []func() error{
		func() error { return f.Chmod(f.mode) },
		f.Sync,
		f.Close,
		func() error { return os.Rename(f.Name(), f.path) },
		func() error { return SyncDir(filepath.Dir(f.path)) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("write %s: %w", f.path, err)
		}
	}
	f.committed = true
	return nil
}

// Discard removes the temporary file. After Commit it does nothing.
func (f *File) Discard() {
	if !f.committed {
		f.Close()
		os.Remove(f.Name())
	}
}

// RemoveLeftovers removes the temporary files of writers of path that were killed. No writer may be running.
func RemoveLeftovers(path string) {
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		rest, hasPrefix := strings.CutPrefix(entry.Name(), "."+filepath.Base(path)+".")
		if number, hasSuffix := strings.CutSuffix(rest, ".tmp"); hasPrefix && hasSuffix && strings.Trim(number, "0123456789") == "" {
			os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// Write replaces path with data, durably.
func Write(path string, data []byte, mode fs.FileMode) error {
	f, err := Create(path, mode)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(data); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return f.Commit()
}
