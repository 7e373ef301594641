package atomicfile

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestDiscardPreservesDestination(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "key")
	testutil.NoError(t, Write(path, []byte("old"), 0o640))
	f, err := Create(path, 0o600)
	testutil.NoError(t, err)
	if _, err := f.WriteString("partial"); err != nil {
		t.Fatal(err)
	}
	f.Discard()

	if data, _ := os.ReadFile(path); string(data) != "old" {
		t.Errorf("got content %q, expected old", data)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("got directory entries %v, expected only the destination file", entries)
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode() != 0o640 {
		t.Errorf("got mode %v, expected 0640", info.Mode())
	}
}
