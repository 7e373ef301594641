package outputdir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestDirectoriesKeepTheirInodes(t *testing.T) {
	dir := t.TempDir()
	commitTree(t, stageConfigs(t, dir, map[string]string{"nodes/a": "1", "nodes/b": "1", "roles/w": "1"}))
	addImage(t, dir, "matchbox", "1")
	// An open directory simulates a bind mount or a shell, and prevents the reuse of its inode number.
	handles := map[string]*os.File{}
	for _, name := range []string{".", "nodes", "nodes/a", "nodes/b", "roles/w", "matchbox"} {
		handle, err := os.Open(filepath.Join(dir, name))
		testutil.NoError(t, err)
		defer handle.Close()
		handles[name] = handle
	}
	commitTree(t, stageConfigs(t, dir, map[string]string{"nodes/a": "2", "nodes/b": "1", "nodes/c": "2", "roles/w": "2"}))
	addImage(t, dir, "matchbox", "2")
	for name, handle := range handles {
		before, err := handle.Stat()
		testutil.NoError(t, err)
		after, err := os.Stat(filepath.Join(dir, name))
		testutil.NoError(t, err)
		if !os.SameFile(before, after) {
			t.Errorf("%s has a new inode", name)
		}
	}
}
