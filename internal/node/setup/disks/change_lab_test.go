//go:build lab

package disks

import (
	"os"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// hidingChange is an edit of disks that would make the file at dataPath unreachable.
type hidingChange struct {
	previous, next []cluster.Disk
	dataPath       string
}

func newEntries(entries ...cluster.Disk) []cluster.Disk { return entries }

// The disks a and b are blank, and the disk used contains a file.
var hidingChanges = map[string]hidingChange{
	"add over etcd":        {nil, newEntries(newEntry("a", etcdDataDir)), etcdDatabase},
	"add inside etcd":      {nil, newEntries(newEntry("a", etcdDataDir+"/member/snap")), etcdDatabase},
	"add over a parent":    {nil, newEntries(newEntry("a", "/var/lib")), etcdDatabase},
	"add over the kubelet": {nil, newEntries(newEntry("a", "/var/lib/kubelet")), "/var/lib/kubelet/pki/client.pem"},
	"add a disk with data": {nil, newEntries(newEntry("used", "/var/lib/containerd")), "/var/lib/containerd/meta.db"},
	"add inside another disk": {
		newEntries(newEntry("a", "/var/data")), newEntries(newEntry("a", "/var/data"), newEntry("b", "/var/data/b")), "/var/data/b/file",
	},
	"remove etcd's":          {newEntries(newEntry("a", etcdDataDir)), nil, etcdDatabase},
	"remove a volume's":      {newEntries(newEntry("a", "/var/data")), nil, "/var/data/file"},
	"match a blank disk":     {newEntries(newEntry("a", "/var/data")), newEntries(newEntry("b", "/var/data")), "/var/data/file"},
	"match a disk with data": {newEntries(newEntry("a", etcdDataDir)), newEntries(newEntry("used", etcdDataDir)), etcdDatabase},
	"move the mount point":   {newEntries(newEntry("a", "/var/data")), newEntries(newEntry("a", "/var/other")), "/var/data/file"},
}

func startNodeBeforeChange(t *testing.T, change hidingChange) *testNode {
	n := newTestNode(t)
	n.createDisk("a")
	n.createDisk("b")
	n.createFilesystem(n.createDisk("used"), "other")
	testutil.NoError(n.t, n.bootWith(change.previous...))
	n.writeFile(change.dataPath, "data")
	return n
}

func TestChangeThatHidesFilesIsRejected(t *testing.T) {
	for name, change := range hidingChanges {
		t.Run(name, func(t *testing.T) {
			n := startNodeBeforeChange(t, change)
			n.requireError(CheckChange(t.Context(), n.root, change.previous, change.next), ErrHidesData.Error())
			n.requireContent(change.dataPath, "data")

			// A kubekiln-node version without CheckChange starts the trial boot, and has written no state file.
			testutil.NoError(n.t, os.RemoveAll(n.root.Path(stateFile)))
			n.requireError(n.runTrialBoot(change.previous, change.next), ErrHidesData.Error())
			testutil.NoError(n.t, n.bootWith(change.previous...))
			n.requireContent(change.dataPath, "data")
		})
	}
}

// A stock OS has no slots, and may boot with new user data on its existing disk.
func TestMountAddedWithoutTrialIsRejected(t *testing.T) {
	change := hidingChanges["add over etcd"]
	n := startNodeBeforeChange(t, change)
	n.requireError(n.bootWith(change.next...), ErrHidesData.Error())
	n.requireContent(change.dataPath, "data")
}

func TestChangeThatHidesNothingIsAccepted(t *testing.T) {
	unchanged := newEntry("a", "/var/data/kept")
	rematched := unchanged
	rematched.Match.Size.Min = 1
	for name, change := range map[string]struct{ previous, next []cluster.Disk }{
		"no change":               {newEntries(unchanged), newEntries(unchanged)},
		"new match for the disk":  {newEntries(unchanged), newEntries(rematched)},
		"add at an unused path":   {newEntries(unchanged), newEntries(unchanged, newEntry("b", "/var/new"))},
		"add over another's path": {newEntries(unchanged), newEntries(unchanged, newEntry("b", "/var/data"))},
		"remove an empty disk":    {newEntries(unchanged, newEntry("b", "/var/new")), newEntries(unchanged)},
		"replace an empty disk":   {newEntries(unchanged, newEntry("b", "/var/new")), newEntries(unchanged, newEntry("c", "/var/new"))},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTestNode(t)
			for _, name := range []string{"a", "b", "c"} {
				n.createDisk(name)
			}
			testutil.NoError(n.t, n.bootWith(change.previous...))
			n.writeFile("/var/data/kept/file", "data")
			testutil.NoError(n.t, CheckChange(t.Context(), n.root, change.previous, change.next))
			testutil.NoError(n.t, n.runTrialBoot(change.previous, change.next))
			n.requireContent("/var/data/kept/file", "data")
			// The trial fails for another reason, and a second one passes.
			testutil.NoError(n.t, n.bootWith(change.previous...))
			testutil.NoError(n.t, n.runTrialBoot(change.previous, change.next))
			testutil.NoError(n.t, n.bootWith(change.next...))
			n.requireContent("/var/data/kept/file", "data")
		})
	}
}

func TestUpgradeAdoptsMountsThatHaveNoStateFile(t *testing.T) {
	n, entries := newTestNode(t), newEntries(newEntry("a", "/var/log"))
	n.createFilesystem(n.createDisk("a"), "file")
	n.writeFile("/var/log/file", "written before the mount")
	testutil.NoError(n.t, n.runTrialBoot(entries, entries))
	testutil.NoError(n.t, n.bootWith(entries...))
	n.requireContent("/var/log/file", "from the disk")
}

// A kubekiln-node version that mounts in list order shadows the child with the parent, so the child's files are on the
// parent's disk.
func TestUpgradeDoesNotUncoverAnUnusedChildMount(t *testing.T) {
	n, entries := newTestNode(t), newEntries(newEntry("child", "/var/data/child"), newEntry("parent", "/var/data"))
	n.createFilesystem(n.createDisk("child"))
	n.createFilesystem(n.createDisk("parent"), "child/file")
	n.requireError(n.runTrialBoot(entries, entries), ErrHidesData.Error())
}

func TestRunRejectsCorruptStateFile(t *testing.T) {
	for _, content := range []string{"", "{", `{"version": 2}`} {
		n := newTestNode(t)
		n.writeFile(stateFile, content)
		n.requireError(n.bootWith(), stateFile)
	}
}
