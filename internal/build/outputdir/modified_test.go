package outputdir

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestFileModifiedAfterStagingIsNotReplaced(t *testing.T) {
	for _, name := range []string{"nodes/a/config", "nodes/new/config"} {
		dir := t.TempDir()
		commitTree(t, stageConfigs(t, dir, map[string]string{"nodes/a": "1"}))
		tree := stageConfigs(t, dir, map[string]string{"nodes/a": "2", "nodes/new": "2"})
		testutil.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testutil.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("edited"), 0o600))
		_, err := tree.Commit()
		tree.Close()
		if actual := readTreeFiles(t, dir)[name]; err == nil || actual != "edited" {
			t.Errorf("%s contains %q after Commit returned %v", name, actual, err)
		}
	}
}

func TestHaveEqualContent(t *testing.T) {
	first, second := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
	for _, size := range []int{1, 1 << 20, 2<<20 + 1} {
		data := make([]byte, size)
		testutil.NoError(t, os.WriteFile(first, data, 0o600))
		for index, other := range [][]byte{data, data[1:], append(slices.Clone(data), 0), append(slices.Clone(data[1:]), 1)} {
			testutil.NoError(t, os.WriteFile(second, other, 0o600))
			if actual := haveEqualContent(first, second); actual != (index == 0) {
				t.Errorf("size %d, case %d: haveEqualContent = %t", size, index, actual)
			}
		}
	}
}
