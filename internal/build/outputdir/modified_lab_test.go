//go:build lab

package outputdir

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestDiskThatQEMUHasOpenIsKept(t *testing.T) {
	dir := t.TempDir()
	addImage(t, dir, "nodes/a", "1")
	qemu := exec.Command("qemu-io", "-f", "raw", filepath.Join(dir, "nodes/a/disk"))
	stdin, err := qemu.StdinPipe()
	testutil.NoError(t, err)
	stdout, err := qemu.StdoutPipe()
	testutil.NoError(t, err)
	testutil.NoError(t, qemu.Start())
	defer func() {
		stdin.Close()
		testutil.NoError(t, qemu.Wait())
	}()
	// qemu-io prints its prompt once the image is open.
	_, err = bufio.NewReader(stdout).ReadString('>')
	testutil.NoError(t, err)

	tree := stageConfigs(t, dir, nil)
	testutil.NoError(t, os.MkdirAll(tree.StagingPath("nodes/a"), 0o755))
	testutil.NoError(t, os.WriteFile(filepath.Join(tree.StagingPath("nodes/a"), "disk"), []byte("1"), 0o600))
	if tree.Directory("nodes/a", "1").AddStagedFiles() == nil {
		t.Error("AddStagedFiles accepted a replacement of the open disk")
	}
	tree.Close()
	if report := commitTree(t, stageConfigs(t, dir, map[string]string{"nodes/a": "2"})); !slices.Equal(report.Retained, []string{"nodes/a/disk"}) {
		t.Errorf("got report %+v, expected the disk to be retained", report)
	}
}
