//go:build lab

package disks

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestBlankDiskIsFormattedOnce(t *testing.T) {
	n, entry := newTestNode(t), newEntry("a", "/var/data")
	n.createDisk("a")
	testutil.NoError(n.t, n.bootWith(entry))
	n.writeFile("/var/data/file", "persisted")
	testutil.NoError(n.t, Run(t.Context(), n.root, newNodeConfig([]cluster.Disk{entry}), nil))
	if mountPoints := n.listMounts(); len(mountPoints) != 1 {
		t.Fatalf("got mounts %v after a second run, expected one", mountPoints)
	}
	n.unmountAll()
	n.requireContent("/var/data/file", "")
	testutil.NoError(n.t, n.bootWith(entry))
	n.requireContent("/var/data/file", "persisted")
}

func TestDiskWithOtherContentIsNotModified(t *testing.T) {
	for name, script := range map[string]string{
		"swap":               `mkswap "$0"`,
		"ext2":               `mkfs.ext2 -q "$0"`,
		"partition table":    `echo label:dos | sfdisk --quiet --no-reread --no-tell-kernel "$0"`,
		"unknown first byte": `printf x >"$0"`,
		"unknown last byte":  fmt.Sprintf(`printf x | dd of="$0" bs=1 seek=%d`, testDiskSize-1),
		"corrupt superblock": `mkfs.ext4 -q "$0" && dd if=/dev/zero of="$0" bs=2048 count=1`,
	} {
		t.Run(name, func(t *testing.T) {
			n := newTestNode(t)
			device := n.createDisk("a")
			binaries.Run(t, "sh", "-ec", script, device)
			hashBefore := hashDevice(t, device)
			n.requireError(n.bootWith(newEntry("a", "/var/data")), "was not modified")
			if hashDevice(t, device) != hashBefore {
				t.Error("the disk was modified")
			}
		})
	}
}

// The readable part of the disk is all zeros, and its last sectors cannot be read.
func TestUnreadableDiskIsNotFormatted(t *testing.T) {
	for _, interruptedFormat := range []bool{false, true} {
		n := newTestNode(t)
		device := n.createDisk("a")
		const reportedSize = testDiskSize + 4096
		n.writeFile("/sys/block/a/size", fmt.Sprint(reportedSize/512))
		if interruptedFormat {
			n.writeFile(formatMarkerFile, fmt.Sprintf(`%s "a" %d`, n.root.Path("/dev/a"), reportedSize))
		}
		hashBefore := hashDevice(t, device)
		n.requireError(n.bootWith(newEntry("a", "/var/data")), "unexpected EOF")
		if hashDevice(t, device) != hashBefore {
			t.Errorf("the disk was modified, with interruptedFormat=%t", interruptedFormat)
		}
	}
}

func TestInterruptedFormatIsRetriedOnlyOnSameDisk(t *testing.T) {
	n := newTestNode(t)
	for _, name := range []string{"a", "b"} {
		testutil.NoError(n.t, os.WriteFile(n.createDisk(name), []byte("partial"), 0))
	}
	n.writeFile(formatMarkerFile, fmt.Sprintf(`%s "a" %d`, n.root.Path("/dev/a"), testDiskSize))
	n.requireError(n.bootWith(newEntry("b", "/var/data")), "was not modified")
	testutil.NoError(n.t, n.bootWith(newEntry("a", "/var/data")))
	n.requireContent(formatMarkerFile, "")
}

func TestFirstBootCopiesTheMountPointsFiles(t *testing.T) {
	for _, preformatted := range []bool{false, true} {
		n, entry := newTestNode(t), newEntry("a", "/var/lib")
		if device := n.createDisk("a"); preformatted {
			n.createFilesystem(device)
		}
		n.writeFile("/var/lib/containerd/image", "from the OS")
		testutil.NoError(n.t, n.bootWith(entry))
		n.requireContent("/var/lib/containerd/image", "from the OS")
		n.writeFile("/var/lib/containerd/image", "newer")
		testutil.NoError(n.t, n.bootWith(entry))
		n.requireContent("/var/lib/containerd/image", "newer")
	}
}

func TestReinstallPreservesDiskFiles(t *testing.T) {
	n := newTestNode(t)
	n.createFilesystem(n.createDisk("a"), "file")
	n.writeFile("/var/log/file", "from the OS")
	testutil.NoError(n.t, n.bootWith(newEntry("a", "/var/log")))
	n.requireContent("/var/log/file", "from the disk")
}

func TestParentIsMountedBeforeChild(t *testing.T) {
	n := newTestNode(t)
	n.createFilesystem(n.createDisk("child"), "file")
	n.createDisk("parent")
	testutil.NoError(n.t, n.bootWith(newEntry("child", "/var/data/child"), newEntry("parent", "/var/data")))
	n.requireContent("/var/data/child/file", "from the disk")
}

func TestRunRejectsReplacedEtcdDisk(t *testing.T) {
	for _, mountPoint := range []string{etcdDataDir, "/var/lib", etcdDataDir + "/member"} {
		t.Run(mountPoint, func(t *testing.T) {
			n := newTestNode(t)
			entry := cluster.Disk{Match: cluster.DiskMatch{Size: cluster.SizeMatch{Min: testDiskSize}}, Mount: mountPoint}
			original := n.createDisk("a")
			testutil.NoError(n.t, n.bootWith(entry))
			n.writeFile(etcdDatabase, "objects")

			n.detachDisk("a")
			n.requireError(n.bootWith(entry), "no disk matches")
			replacement := n.createDisk("b")
			hashBefore := hashDevice(t, replacement)
			n.requireError(n.bootWith(entry), "etcd's data is on")
			n.requireError(n.bootWith(newEntry("b", mountPoint)), "etcd's data is on")
			n.requireError(n.bootWith(), "etcd's data is on")
			if hashDevice(t, replacement) != hashBefore {
				t.Error("the replacement disk was modified")
			}

			n.detachDisk("b")
			n.attachDisk("a", original)
			testutil.NoError(n.t, n.bootWith(entry))
			n.requireContent(etcdDatabase, "objects")
		})
	}
}

// A cloud's local disks are blank after every stop.
func TestReplacedDiskOfOtherDataIsFormatted(t *testing.T) {
	n, entry := newTestNode(t), newEntry("a", "/var/lib/containerd")
	n.createDisk("a")
	testutil.NoError(n.t, n.bootWith(entry))
	n.detachDisk("a")
	n.createDisk("a")
	testutil.NoError(n.t, n.bootWith(entry))
	n.writeFile("/var/lib/containerd/file", "persisted")
	testutil.NoError(n.t, n.bootWith(entry))
	n.requireContent("/var/lib/containerd/file", "persisted")
}

func TestFilesystemsKeepTheirMountPointsWhenDeviceNamesSwap(t *testing.T) {
	n, entries := newTestNode(t), []cluster.Disk{newEntry("a", etcdDataDir), newEntry("b", "/var/data")}
	first, second := n.createDisk("a"), n.createDisk("b")
	testutil.NoError(n.t, n.bootWith(entries...))
	n.writeFile(etcdDatabase, "objects")
	n.detachDisk("a")
	n.detachDisk("b")
	n.attachDisk("a", second)
	n.attachDisk("b", first)
	testutil.NoError(n.t, n.bootWith(entries...))
	n.requireContent(etcdDatabase, "objects")
}

func TestInterruptedCopyIsRepeated(t *testing.T) {
	n, entry := newTestNode(t), newEntry("a", "/var/data")
	n.createDisk("a")
	n.writeFile("/var/data/file", strings.Repeat("x", testDiskSize))
	n.requireError(n.bootWith(entry), "exit status 1: cp: ")
	n.writeFile("/var/data/file", "small")
	testutil.NoError(n.t, n.bootWith(entry))
	n.requireContent("/var/data/file", "small")
}
