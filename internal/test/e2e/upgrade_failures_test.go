//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const singleWorkerCluster = `
name: trial
kubernetes: 1.37.2
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: w1, address: 192.0.2.21/24, %s}
`

const initialSettings = "labels: {rack: a, old: x}"

// singleWorker is a VM whose control plane is a container, which costs a tenth of the time.
type singleWorker struct {
	*containerCluster
	vm *qemu.VM
	// bootTime is how long it first took to become Ready.
	bootTime time.Duration
}

func newSingleWorker(t *testing.T, firmware qemu.Firmware) *singleWorker {
	w := &singleWorker{containerCluster: newContainers(t, fmt.Sprintf(singleWorkerCluster, initialSettings))}
	w.Timeout = 20 * time.Minute
	w.BridgeVMs()
	w.vm = w.AddVM("w1")
	w.vm.Firmware, w.vm.Disks = firmware, []qemu.Disk{w.CopyDisk(w.vm, w.WriteImage("w1", "raw", "--checksums=false"))}
	w.Boot("cp1")
	started := time.Now()
	w.Start(w.vm)
	w.waitUntilStable("w1")
	w.bootTime = time.Since(started)
	w.waitUntilStable("cp1")
	return w
}

func (w *singleWorker) startWorkerUpgrade(flags ...string) *upgradeRun {
	w.t.Helper()
	return w.startUpgrade(w.NewCommand(append([]string{"upgrade", w.File}, flags...)...))
}

// writeModifiedBase writes a copy of the base that is modified by change and has matching hashes.
func (w *singleWorker) writeModifiedBase(change func(slot.Archive, *slot.Manifest) slot.Archive) string {
	base, err := images.OpenBase(strings.TrimSpace(w.RunKubekiln("base", w.File)))
	w.Must(err)
	defer base.Close()
	archive := change(base.Archive, base.Manifest)
	base.Manifest.SHA256[slot.FileKernel], err = archive.Get(slot.FileKernel).SHA256(w.Ctx)
	w.Must(err)
	manifest, err := json.Marshal(base.Manifest)
	w.Must(err)
	content, err := archive.With(slot.FileManifest, extent.FromBytes(manifest)).Encode()
	w.Must(err)
	path := filepath.Join(w.Dir, "altered.tar")
	w.Must(content.WriteFile(w.Ctx, path, 0o600))
	return path
}

// upgradeToBrokenSlots checks that the machine falls back automatically from each of four broken slots.
func upgradeToBrokenSlots(t *testing.T) {
	w := newSingleWorker(t, qemu.BIOS)
	w.AllowFatalError("Kernel panic")
	_, first := w.waitUntilStable("w1")
	expectFallback := func(console, reason string, flags ...string) {
		t.Helper()
		w.startWorkerUpgrade(flags...).expectFailure(
			"w1: the trial failed, and the node fell back to its previous slot: "+reason, "the rollout is incomplete")
		w.testCluster.Expect(w.vm, console)
		if _, now := w.waitUntilStable("w1"); now.Running.ID() != first.Running.ID() || now.BootID == first.BootID {
			t.Fatalf("the node reports %+v, and initially reported %+v", now, first)
		}
	}
	const earlyFailure = "the slot never started its services"

	w.Logf("a kubelet that reserves more memory than the machine has")
	w.WriteClusterFile(fmt.Sprintf(singleWorkerCluster, initialSettings+", kubelet: {config: {kubeReserved: {memory: 999Gi}}}"))
	expectFallback("not healthy after", `kubelet.service failed.*[Aa]llocatable`, "--trial", max(30*time.Second, w.bootTime*3/2).String())

	w.Logf("a kernel that panics")
	w.WriteClusterFile(fmt.Sprintf(singleWorkerCluster, initialSettings) + "base: {kernelArgs: [rdinit=/missing]}\n")
	expectFallback("Kernel panic", earlyFailure)

	w.Logf("an invalid kernel image")
	w.WriteClusterFile(fmt.Sprintf(singleWorkerCluster, initialSettings))
	expectFallback(testutil.EventPattern(console.APIReachable),
		earlyFailure, "--base", w.writeModifiedBase(func(a slot.Archive, _ *slot.Manifest) slot.Archive {
			return a.With(slot.FileKernel, extent.FromBytes(bytes.Repeat([]byte("no kernel"), 1<<16)))
		}))

	w.Logf("an OS image that dm-verity rejects")
	expectFallback("verity.*corrupted|"+testutil.EventPattern(console.BootTrialFailed), earlyFailure, "--base",
		w.writeModifiedBase(func(a slot.Archive, m *slot.Manifest) slot.Archive {
			m.Verity[slot.FileDebian] = slot.Verity{DataBlocks: m.Verity[slot.FileDebian].DataBlocks, RootHash: m.Verity[slot.FileKubernetes].RootHash}
			return a
		}))
	w.startWorkerUpgrade("--rollback").expectSuccess("No node changes in place")
}

// upgradeThroughPowerCut kills both the machine and the command while the slot is written. It then
// repeats the command, and requests a rollback.
func upgradeThroughPowerCut(t *testing.T) {
	w := newSingleWorker(t, qemu.UEFI)
	_, first := w.waitUntilStable("w1")
	file, err := os.Open(w.vm.Disks[0].Path)
	w.Must(err)
	defer file.Close()
	disk, err := extent.FromFile(file)
	w.Must(err)
	table, err := layout.ReadTable(disk)
	w.Must(err)

	w.WriteClusterFile(fmt.Sprintf(singleWorkerCluster, `labels: {rack: b}, taints: ["team=ml:PreferNoSchedule"]`))
	run := w.startWorkerUpgrade()
	for head := make([]byte, 1); head[0] == 0; time.Sleep(time.Millisecond) {
		if _, err := disk.ReadAt(head, table.FindPartition(layout.PartSlotB).Start); err != nil || run.hasExited() {
			t.Fatalf("slot b was never written to: %v", errors.Join(err, run.err))
		}
	}
	w.vm.Kill()
	run.kill()
	if written, err := table.ReadSlot(disk, layout.PartSlotB); err == nil && written.Has(slot.FileConfig) && written.Verify(w.Ctx) == nil {
		t.Fatal("the power was cut too late: the slot is complete")
	}
	w.Start(w.vm)
	w.WaitUntil("w1 to boot again", func() error {
		node, err := w.API().Nodes().Get(w.Ctx, "w1")
		if err == nil && node.Status.NodeInfo.BootID == first.BootID {
			return errors.New("the node still reports the previous boot ID")
		}
		return err
	})
	if _, now := w.waitUntilStable("w1"); now.Running.ID() != first.Running.ID() || now.Inactive != nil {
		t.Fatalf("after the power cut it reports %+v", now)
	}

	w.startWorkerUpgrade().expectSuccess(`w1 +worker +reconfigure`, `w1: sending 0\.0 MiB`)
	if node, _ := w.waitUntilStable("w1"); node.Labels["rack"] != "b" || node.Labels["old"] != "" || len(node.Spec.Taints) == 0 {
		t.Errorf("the node has the labels %v and the taints %v", node.Labels, node.Spec.Taints)
	}
	w.startWorkerUpgrade("--rollback").expectSuccess(`w1 +worker +roll back`)
	if node, now := w.waitUntilStable("w1"); now.Running.ID() != first.Running.ID() || node.Labels["rack"] != "a" || node.Labels["old"] != "x" {
		t.Errorf("the node has the labels %v, and reports %+v", node.Labels, now)
	}
	w.startWorkerUpgrade("--rollback").expectSuccess("No node changes in place")
}
