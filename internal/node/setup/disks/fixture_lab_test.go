//go:build lab

package disks

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const (
	testDiskSize = 16 << 20
	etcdDataDir  = "/var/lib/etcd"
	etcdDatabase = etcdDataDir + "/member/snap/db"
)

// testNode is a root directory whose sysfs lists loop devices as its disks.
type testNode struct {
	t    *testing.T
	root host.Root
}

func newTestNode(t *testing.T) *testNode {
	n := &testNode{t, host.Root(t.TempDir())}
	for _, dir := range []string{"/dev", "/sys/block", "/var"} {
		testutil.NoError(n.t, os.MkdirAll(n.root.Path(dir), 0o755))
	}
	t.Cleanup(n.unmountAll)
	return n
}

func (n *testNode) requireError(err error, expected string) {
	n.t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		n.t.Fatalf("got error %v, expected one containing %q", err, expected)
	}
}

// createDisk attaches a blank disk whose device name and serial number are name, and returns its loop device.
func (n *testNode) createDisk(name string) string {
	n.t.Helper()
	backingFile := filepath.Join(n.t.TempDir(), name)
	binaries.Run(n.t, "truncate", "--size", fmt.Sprint(testDiskSize), backingFile)
	device := strings.TrimSpace(binaries.Run(n.t, "losetup", "--find", "--show", backingFile))
	n.t.Cleanup(func() { binaries.Run(n.t, "losetup", "--detach", device) })
	n.attachDisk(name, device)
	return device
}

func (n *testNode) attachDisk(name, device string) {
	n.t.Helper()
	n.writeFile("/sys/block/"+name+"/device/serial", name)
	n.writeFile("/sys/block/"+name+"/size", fmt.Sprint(testDiskSize/512))
	testutil.NoError(n.t, os.Symlink(device, n.root.Path("/dev/"+name)))
}

func (n *testNode) detachDisk(name string) {
	n.t.Helper()
	testutil.NoError(n.t, os.RemoveAll(n.root.Path("/sys/block/"+name)))
	testutil.NoError(n.t, os.Remove(n.root.Path("/dev/"+name)))
}

// createFilesystem creates an ext4 filesystem on device that contains the named files.
func (n *testNode) createFilesystem(device string, names ...string) {
	n.t.Helper()
	source := host.Root(n.t.TempDir())
	for _, name := range names {
		testutil.NoError(n.t, source.WriteText(name, "from the disk"))
	}
	binaries.Run(n.t, "mkfs.ext4", "-q", "-d", string(source), device)
}

func (n *testNode) writeFile(path, content string) {
	n.t.Helper()
	testutil.NoError(n.t, n.root.WriteText(path, content))
}

// requireContent treats a missing file as empty.
func (n *testNode) requireContent(path, expected string) {
	n.t.Helper()
	actual, err := n.root.Read(path)
	if testutil.NoError(n.t, err); actual != expected {
		n.t.Fatalf("%s: got %q, expected %q", path, actual, expected)
	}
}

func (n *testNode) listMounts() (mountPoints []string) {
	for mountPoint := range strings.FieldsSeq(binaries.Run(n.t, "findmnt", "--list", "--noheadings", "--output=TARGET")) {
		if strings.HasPrefix(mountPoint, string(n.root)+"/") {
			mountPoints = append(mountPoints, mountPoint)
		}
	}
	return mountPoints
}

func (n *testNode) unmountAll() {
	for range 8 {
		mountPoints := n.listMounts()
		if len(mountPoints) == 0 {
			return
		}
		// A mount that another one shadows can be unmounted in a later pass.
		_ = exec.Command("umount", mountPoints...).Run()
	}
	n.t.Fatalf("still mounted: %v", n.listMounts())
}

// bootWith restarts the node with the given entries.
func (n *testNode) bootWith(entries ...cluster.Disk) error {
	n.unmountAll()
	return Run(n.t.Context(), n.root, newNodeConfig(entries), nil)
}

// runTrialBoot restarts the node into an upgrade from the previous entries to the next.
func (n *testNode) runTrialBoot(previous, next []cluster.Disk) error {
	n.unmountAll()
	return Run(n.t.Context(), n.root, newNodeConfig(next), newNodeConfig(previous))
}

func newNodeConfig(entries []cluster.Disk) *config.Node {
	return &config.Node{Disks: entries, Etcd: &config.Etcd{DataDir: etcdDataDir}}
}

func newEntry(serial, mountPoint string) cluster.Disk {
	return cluster.Disk{Match: cluster.DiskMatch{Serial: serial}, Mount: mountPoint}
}

func hashDevice(t *testing.T, device string) string { return binaries.Run(t, "sha256sum", device) }
