//go:build lab && linux

package initrd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestDataPartitionIsFormattedOnlyOnce(t *testing.T) {
	table, content, err := layout.BuildDisk(imagetest.NewBase(t).Archive, layout.Geometry{SectorSize: 512})
	testutil.NoError(t, err)
	disk := blockdev.Disk{Path: filepath.Join(t.TempDir(), "disk"), Size: content.Size}
	partitionPath, partitionStart := disk.PartitionPath(5), table.FindPartition(layout.PartData).Start
	for path, m := range map[string]extent.Map{disk.Path: content, partitionPath: {Size: 256 * layout.MiB}} {
		testutil.NoError(t, m.WriteFile(t.Context(), path, 0o600))
	}
	diskFile, partitionFile := testutil.Must(os.OpenFile(disk.Path, os.O_RDWR, 0)), testutil.Must(os.OpenFile(partitionPath, os.O_RDWR, 0))
	defer diskFile.Close()
	defer partitionFile.Close()
	runBoot := func() error {
		s := &source{disk: disk, table: testutil.Must(layout.ReadTable(testutil.Must(extent.FromFile(diskFile))))}
		return s.prepareDataFilesystem("/", s.table.FindPartition(layout.PartData), partitionPath)
	}
	testutil.NoError(t, runBoot())
	binaries.Run(t, "/usr/sbin/debugfs", "-w", "-R", "mkdir user-data", partitionPath)

	formatted := extent.Concat(extent.Map{Size: partitionStart}, testutil.Must(extent.FromFile(partitionFile)))
	if offsets := testutil.Must(layout.FindDataFilesystems(formatted)); len(offsets) != 1 || offsets[0] != partitionStart {
		t.Errorf("found data filesystems at %d, expected one at %d", offsets, partitionStart)
	}

	// Destroy the primary GPT header and the primary superblock.
	testutil.Must(diskFile.WriteAt(make([]byte, 512), 512))
	testutil.Must(partitionFile.WriteAt(make([]byte, 1024), 1024))
	if err := runBoot(); err != nil && !strings.Contains(err.Error(), "was not formatted") {
		t.Fatal(err)
	}
	if listing := binaries.Run(t, "/usr/sbin/debugfs", "-c", "-b", "4096", "-s", "32768", "-R", "ls", partitionPath); !strings.Contains(listing, "user-data") {
		t.Errorf("the directory user-data is missing: %s", listing)
	}
}
