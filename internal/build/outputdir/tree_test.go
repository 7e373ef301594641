package outputdir

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// stageConfigs simulates a build: each directory has one config, which is also its source.
func stageConfigs(t *testing.T, dir string, configs map[string]string) *Tree {
	tree, err := Open(t.Context(), dir)
	testutil.NoError(t, err)
	for directory, config := range configs {
		testutil.NoError(t, tree.Directory(directory, config).Write("config", []byte(config)))
	}
	tree.EnablePruning("all")
	return tree
}

func commitTree(t *testing.T, tree *Tree) Report {
	defer tree.Close()
	report, err := tree.Commit()
	testutil.NoError(t, err)
	return report
}

func addImage(t *testing.T, dir, directory, source string) {
	tree, err := Open(t.Context(), dir)
	testutil.NoError(t, err)
	staging := tree.StagingPath(directory)
	testutil.NoError(t, os.MkdirAll(staging, 0o755))
	testutil.NoError(t, os.WriteFile(filepath.Join(staging, "disk"), []byte(source), 0o600))
	testutil.NoError(t, tree.Directory(directory, source).AddStagedFiles())
	commitTree(t, tree)
}

func readTreeFiles(t testutil.T, dir string) map[string]string {
	files := map[string]string{}
	testutil.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".kubekiln" {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() && name != ".gitignore" {
			data, _ := os.ReadFile(filepath.Join(dir, name))
			files[name] = string(data)
		}
		return err
	}))
	return files
}

func TestTreeMatchesReferenceModel(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		dir := t.TempDir()
		directories := rapid.SampledFrom([]string{"nodes/a", "nodes/ab", "nodes/c", "roles/w"})
		configs, images, foreign := map[string]string{}, map[string]bool{}, map[string]string{}
		drawConfigs := func() map[string]string {
			return rapid.MapOf(directories, rapid.SampledFrom([]string{"1", "2"})).Draw(r, "configs")
		}
		for range 5 {
			switch directory := directories.Draw(r, "directory"); rapid.IntRange(0, 4).Draw(r, "step") {
			case 0:
				stageConfigs(t, dir, drawConfigs()).Close()
			case 1:
				testutil.NoError(r, os.MkdirAll(filepath.Join(dir, directory), 0o755))
				testutil.NoError(r, os.WriteFile(filepath.Join(dir, directory, "notes"), []byte("user content"), 0o644))
				foreign[directory+"/notes"] = "user content"
			case 2:
				if configs[directory] != "" {
					addImage(t, dir, directory, configs[directory])
					images[directory] = true
				}
			default:
				next := drawConfigs()
				commitTree(t, stageConfigs(t, dir, next))
				maps.DeleteFunc(images, func(directory string, _ bool) bool { return next[directory] != configs[directory] })
				configs = next
			}
			expected := maps.Clone(foreign)
			for directory, config := range configs {
				expected[directory+"/config"] = config
				if images[directory] {
					expected[directory+"/disk"] = config
				}
			}
			if actual := readTreeFiles(r, dir); !maps.Equal(actual, expected) {
				r.Fatalf("got files %v, expected %v", actual, expected)
			}
		}
	})
}

func TestUnrecordedFileIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	testutil.NoError(t, os.WriteFile(filepath.Join(dir, "config"), []byte("user content"), 0o644))
	tree, err := Open(t.Context(), dir)
	testutil.NoError(t, err)
	defer tree.Close()
	if err := tree.Directory(".", "1").Write("config", []byte("1")); err == nil || !strings.Contains(err.Error(), "did not write it") {
		t.Errorf("got error %v, expected Write to reject the unrecorded file", err)
	}
}

func TestModifiedDiskIsRetainedAndReported(t *testing.T) {
	dir := t.TempDir()
	addImage(t, dir, "nodes/a", "1")
	testutil.NoError(t, os.WriteFile(filepath.Join(dir, "nodes/a/disk"), []byte("a VM's data"), 0o600))
	for range 2 {
		if report := commitTree(t, stageConfigs(t, dir, map[string]string{"nodes/a": "2"})); !slices.Equal(report.Retained, []string{"nodes/a/disk"}) {
			t.Errorf("got report %+v, expected the disk to be retained", report)
		}
	}
	if actual := readTreeFiles(t, dir)["nodes/a/disk"]; actual != "a VM's data" {
		t.Errorf("got disk content %q, expected the VM's data", actual)
	}
}

func TestCommitPreservesSymlinksAndRemovesEmptyDirectories(t *testing.T) {
	dir := t.TempDir()
	commitTree(t, stageConfigs(t, dir, map[string]string{"nodes/a": "1", "nodes/b": "1"}))
	if err := os.Symlink("a", filepath.Join(dir, "nodes/link")); err != nil {
		t.Fatal(err)
	}
	commitTree(t, stageConfigs(t, dir, map[string]string{"nodes/a": "2"}))
	if data, _ := os.ReadFile(filepath.Join(dir, "nodes/link/config")); string(data) != "2" || pathExists(filepath.Join(dir, "nodes/b")) {
		t.Errorf("got files %v, expected a working symlink and no nodes/b", readTreeFiles(t, dir))
	}
}

func TestFailedFirstRunLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	stageConfigs(t, filepath.Join(dir, "new/out"), map[string]string{"nodes/a": "1"}).Close()
	if entries, _ := os.ReadDir(dir); len(entries) != 0 {
		t.Errorf("got directory entries %v, expected none", entries)
	}
}

func TestFilesOfInterruptedCommitAreRecovered(t *testing.T) {
	dir := t.TempDir()
	commitTree(t, stageConfigs(t, dir, map[string]string{"nodes/a": "1"}))
	addImage(t, dir, "nodes/a", "1")
	configs := map[string]string{"nodes/a": "2"}
	for i := range maxConcurrentSyncs {
		configs[fmt.Sprint("nodes/n", i)] = "2"
	}
	tree := stageConfigs(t, dir, configs)
	next, _, err := tree.planCommit()
	testutil.NoError(t, err)
	pending, _ := json.Marshal(next)
	testutil.NoError(t, os.WriteFile(tree.statePath(pendingName), pending, 0o600))
	testutil.NoError(t, tree.moveFiles(Report{Written: []string{"nodes/a/config", "nodes/n0/config"}}))
	tree.lock.Close()

	delete(configs, "nodes/n0")
	commitTree(t, stageConfigs(t, dir, configs))
	actual := readTreeFiles(t, dir)
	for directory := range configs {
		delete(actual, path.Join(directory, "config"))
	}
	if len(actual) != 0 {
		t.Errorf("got unexpected files %v", actual)
	}
}

func TestExecutableIsCopiedCompletely(t *testing.T) {
	for _, size := range []int{0, 1, 3<<20 + 17} {
		dir, source, expected := t.TempDir(), filepath.Join(t.TempDir(), "binary"), make([]byte, size)
		_, err := rand.NewChaCha8([32]byte{}).Read(expected)
		testutil.NoError(t, err)
		testutil.NoError(t, os.WriteFile(source, expected, 0o600))
		tree := stageConfigs(t, dir, nil)
		testutil.NoError(t, tree.Directory("artifacts", "").CopyExecutable("binary", source, "digest"))
		commitTree(t, tree)
		actual, err := os.ReadFile(filepath.Join(dir, "artifacts", "binary"))
		testutil.NoError(t, err)
		if !bytes.Equal(actual, expected) {
			t.Errorf("the copy differs from its source of %d bytes, and has %d bytes", size, len(actual))
		}
	}
}
