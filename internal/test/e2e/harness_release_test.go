//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
)

// releasedCommit is the release whose files and clusters the current code must accept.
const releasedCommit = "d251abe"

// releasedBuild contains the artifacts of releasedCommit.
type releasedBuild struct {
	// binDir has kubekiln and kubekiln-node.
	binDir string
	// basePath is a base that those binaries built, with the busybox image preloaded.
	basePath string
}

// formatPreloadKey returns the line of a cluster file that matches releasedBuild.basePath.
func formatPreloadKey(t *testing.T) string {
	return "images: {preload: [" + filepath.Join(binaries.Dir(t), "busybox.tar") + "]}\n"
}

// buildRelease builds releasedCommit from the git history, or finds it in the user cache.
func buildRelease(t *testing.T) releasedBuild {
	t.Helper()
	binDir := debian.GetOrBuild(t, "kubekiln-"+releasedCommit, nil, func(path string) {
		sourceDir := t.TempDir()
		archive := filepath.Join(sourceDir, "source.tar")
		// Under sudo, the checkout belongs to another user.
		binaries.Run(t, "git", "-c", "safe.directory="+binaries.RepositoryRoot(t), "-C", binaries.RepositoryRoot(t), "archive", "--output", archive, releasedCommit)
		binaries.Run(t, "tar", "--extract", "--file", archive, "--directory", sourceDir)
		binaries.Run(t, "env", "CGO_ENABLED=0", "go", "-C", sourceDir, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path+"/", "./cmd/...")
	})
	baseInputs := []string{binaries.Dir(t), binaries.Run(t, "sh", "-c", `cat "$0"/.*.stamp`, binaries.Dir(t))}
	basePath := debian.GetOrBuild(t, "base-"+releasedCommit, baseInputs, func(path string) {
		clusterFile := filepath.Join(t.TempDir(), "cluster.yaml")
		text := compatibilityCluster + formatPreloadKey(t) + "artifacts: {directory: " + binaries.Dir(t) + "}\n"
		if err := os.WriteFile(clusterFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		binaries.Run(t, filepath.Join(binDir, "kubekiln"), "base", clusterFile, "--out", path)
	})
	return releasedBuild{binDir, basePath}
}

// newCommand returns a command of the released kubekiln that runs in c.Dir.
func (r releasedBuild) newCommand(c *testCluster, args ...string) *exec.Cmd {
	return c.newProcess(filepath.Join(r.binDir, "kubekiln"), args...)
}

// runKubekiln runs the released kubekiln in c.Dir.
func (r releasedBuild) runKubekiln(c *testCluster, args ...string) {
	c.t.Helper()
	c.runCommand(r.newCommand(c, args...))
}

// writeImage writes a node's raw disk with the released kubekiln and base, and returns its path.
func (r releasedBuild) writeImage(c *testCluster, node string) string {
	c.t.Helper()
	r.runKubekiln(c, "image", c.File, "--node", node, "--format", "raw", "--checksums=false", "--base", r.basePath)
	return filepath.Join(c.Out, "nodes", node, "disk.raw")
}
