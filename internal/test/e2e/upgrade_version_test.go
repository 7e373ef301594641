//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/admin/rollout"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// The lab has one sandbox image and one CoreDNS, whatever the release.
const upgradeBaseCluster = `
name: rolled
kubernetes: %s
artifacts: {directory: %s}
images: {names: {pause: "pause:3.10.2", coredns: "coredns:v1.14.7"}}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: cp2, role: control-plane, address: 192.0.2.12/24}
`

const (
	stackedCluster = upgradeBaseCluster + `  - {name: cp3, role: control-plane, address: 192.0.2.13/24}
`
	dedicatedCluster = upgradeBaseCluster + `  - {name: e1, role: etcd, address: 192.0.2.31/24}
  - {name: e2, role: etcd, address: 192.0.2.32/24}
  - {name: e3, role: etcd, address: 192.0.2.33/24}
`
)

var oldRelease, newRelease = cluster.Releases[len(cluster.Releases)-2], cluster.Releases[len(cluster.Releases)-1]

// linkOlderArtifacts returns the lab directory with its binaries replaced by those of oldRelease.
func linkOlderArtifacts(t *testing.T) string {
	dir := t.TempDir()
	for _, from := range []string{binaries.Dir(t), ensureReleaseDir(t, oldRelease)} {
		binaries.Run(t, "cp", "--symbolic-link", "--recursive", "--remove-destination", "--no-target-directory", from, dir)
	}
	return dir
}

func newOlderCluster(t *testing.T, text string) slotCluster {
	return slotCluster{
		newContainers(t, fmt.Sprintf(text, oldRelease, linkOlderArtifacts(t))),
		map[string]string{oldRelease.String(): ensureReleaseDir(t, oldRelease)},
	}
}

// upgradeVersion has the last control plane and the worker in VMs. The other two are containers, since three
// emulated control planes starve each other of CPU time.
func upgradeVersion(t *testing.T) {
	c := newOlderCluster(t, stackedCluster)
	c.BridgeVMs()
	cp3, worker := c.AddVM("cp3"), c.AddVM("roles/worker")
	worker.Firmware = qemu.UEFI
	for target, vm := range map[string]*qemu.VM{"cp3": cp3, "roles/worker": worker} {
		vm.Disks = []qemu.Disk{c.CopyDisk(vm, c.WriteImage(target, "raw", "--checksums=false"))}
		c.Start(vm)
	}
	c.startFromSlots("cp1", "cp2")
	c.upgradeToNewRelease(stackedCluster, 4, `(?s)1 +cp1 .*2 +cp2 .*3 +cp3 .*4 +\S+ +worker +upgrade`)
	c.testCluster.Expect(cp3, testutil.EventPattern(console.TrialEtcdPinned))
}

func upgradeDedicatedEtcd(t *testing.T) {
	c := newOlderCluster(t, dedicatedCluster)
	c.startFromSlots("e1", "e2", "e3", "cp1", "cp2")
	c.upgradeToNewRelease(dedicatedCluster, 5, `(?s)1 +cp1 .*2 +cp2 .*3 +e1 +etcd +upgrade .*4 +e2 .*5 +e3 `)
	c.Expect(c.machines[2], testutil.EventPattern(console.TrialEtcdPinned))
}

// upgradeToNewRelease upgrades count nodes while a client writes. The plan must match order.
func (c slotCluster) upgradeToNewRelease(text string, count int, order string) {
	t := c.t
	command := func(args ...string) *exec.Cmd { return c.NewCommand(append(args, c.File)...) }
	nodes := c.WaitReady(count)
	for _, node := range nodes {
		c.waitUntilStable(node.Name)
		if actual := node.Status.NodeInfo.KubeletVersion; actual != "v"+oldRelease.String() {
			t.Fatalf("%s starts with %s", node.Name, actual)
		}
	}
	c.WriteClusterFile(fmt.Sprintf(text, newRelease, binaries.Dir(t)))
	// The command runs on the segment, which has no route to Debian.
	c.testCluster.RunKubekiln("base", c.File)
	c.startUpgrade(command("upgrade", "--dry-run")).expectSuccess(order)

	stopWriting := c.startContinuousWrites()
	run := c.startUpgrade(command("upgrade", "--trial", "20m"))
	c.emulateBootLoader(run)
	run.expectSuccess(fmt.Sprint("Nodes changed in place: ", count))
	acknowledged, outage := stopWriting()
	c.Logf("%d writes were acknowledged, and the longest API outage was %.1f s", len(acknowledged), outage.Seconds())

	c.WaitUntil("every acknowledged write to be read back", func() error {
		stored, err := c.API().ConfigMaps(metav1.NamespaceDefault).List(c.Ctx)
		for _, m := range stored {
			if acknowledged[m.Name] == string(m.UID) {
				delete(acknowledged, m.Name)
			}
		}
		if err == nil && len(acknowledged) > 0 {
			t.Fatalf("these writes are lost: %v", acknowledged)
		}
		return err
	})
	for _, before := range nodes {
		if node, _ := c.waitUntilStable(before.Name); node.Status.NodeInfo.KubeletVersion != "v"+newRelease.String() || node.UID != before.UID {
			t.Errorf("%s has %s and the UID %s", node.Name, node.Status.NodeInfo.KubeletVersion, node.UID)
		}
	}
	if snapshots, _ := filepath.Glob(filepath.Join(c.Dir, rollout.SnapshotDirectory, "*.db")); len(snapshots) != 1 {
		t.Errorf("the snapshots are %v", snapshots)
	}
	if members := c.runCommand(command("etcd", "members")); strings.Count(members, " "+c.OpenProject().Release.Versions.Etcd+" ") != 3 {
		t.Errorf("etcd's members are:\n%s", members)
	}
	c.startUpgrade(command("upgrade")).expectSuccess("No node changes in place")
	c.startUpgrade(command("upgrade", "--rollback")).expectFailure("etcd has converted its data")
}

// startContinuousWrites creates ConfigMaps until stop, which returns the UIDs of those that were acknowledged, and
// the longest time from the start of an attempt that failed or was slow to the next acknowledgement.
func (c *testCluster) startContinuousWrites() (stop func() (map[string]string, time.Duration)) {
	const interval, requestTimeout = 500 * time.Millisecond, 5 * time.Second
	ctx, cancel := context.WithCancel(c.Ctx)
	maps, acknowledged, done := c.API().ConfigMaps(metav1.NamespaceDefault), map[string]string{}, make(chan struct{})
	var outage time.Duration
	go func() {
		defer close(done)
		for since := time.Now(); retry.Sleep(ctx, interval); {
			attempt, cancel := context.WithTimeout(ctx, requestTimeout)
			m, err := maps.Create(attempt, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "write-"}})
			cancel()
			if outage = max(outage, time.Since(since)-interval); err == nil {
				acknowledged[m.Name], since = string(m.UID), time.Now()
			}
		}
	}()
	return func() (map[string]string, time.Duration) {
		cancel()
		if <-done; len(acknowledged) == 0 {
			c.t.Fatal("no write was acknowledged")
		}
		return acknowledged, outage
	}
}
