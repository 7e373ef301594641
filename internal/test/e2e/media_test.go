//go:build e2e

package e2e

import (
	"errors"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const mediaCluster = `
name: media
kubernetes: 1.37.2
machine:
  units:
    - name: show.service
      enabled: true
      content: |
        [Service]
        StandardOutput=journal+console
        ExecStart=/bin/sh -c 'echo "machine $$(cat /etc/machine-id) has /var on $$(findmnt -no FSTYPE /var)"; echo "size $$(findmnt -bno SIZE /var)"; sync'
roles:
  memory: {ephemeral: true}
  storage:
    disks: [{match: {serial: FILES}, mount: /var/lib/files}, {match: {serial: VOLUMES}, volumeGroup: volumes}]
    units:
      - name: storage.service
        enabled: true
        content: |
          [Unit]
          After=kubekiln-disks.service
          [Service]
          StandardOutput=journal+console
          ExecStart=/bin/sh -c 'echo storage: $$(findmnt -no FSTYPE /var/lib/files) $$(vgs --noheadings -o vg_name)'
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24, mac: "52:54:00:12:34:11"}
`

const mediaDiskSize = 6 << 30

// mediaSharedState is the state that the steps share: one control plane, which the machines from the other media join.
type mediaSharedState struct {
	cluster *testCluster

	mu           sync.Mutex
	images       map[string]string
	controlPlane *qemu.VM
	// machineIDs contains the machine IDs that have been seen.
	machineIDs sync.Map
}

// mediaTest is one step's view of the shared state. A failure affects only that step.
type mediaTest struct {
	*testCluster
	shared *mediaSharedState
}

// TestMedia runs its steps two at a time. Each can be run alone.
func TestMedia(t *testing.T) {
	c := newCluster(t, mediaCluster)
	shared := &mediaSharedState{cluster: c, images: map[string]string{}}
	api, group := c.API(), errgroup.Group{}
	group.SetLimit(2)
	for _, step := range []struct {
		name string
		run  func(*mediaTest)
	}{
		{"RoleCDOnBIOS", (*mediaTest).testRoleInstaller},
		{"ReferenceTools", (*mediaTest).testReferenceTools},
		{"FullDisk", (*mediaTest).testFullDisk},
		{"UsedDisk", (*mediaTest).testUsedDisk},
		{"FlippedByte", (*mediaTest).testFlippedByte},
		{"USBOnBIOSWithPowerCutAndReinstall", (*mediaTest).testRepeatedInstall},
		{"CDOnUEFIThenLargerDisk", (*mediaTest).testInstalledDisk},
		{"Qcow2OnUEFIWithDataDisks", (*mediaTest).testDataDisks},
		{"USBOnUEFIFromMemory", (*mediaTest).testBootFromMemory},
		{"Qcow2OnBIOS", func(m *mediaTest) { m.joinAndPowerOff(m.addQcow2VM("roles/worker", qemu.BIOS), "ext4") }},
	} {
		group.Go(func() error {
			t.Run(step.name, func(t *testing.T) {
				step.run(&mediaTest{shared: shared, testCluster: &testCluster{
					Dir: c.Dir, File: c.File, Out: c.Out, Spec: c.Spec, Ctx: c.Ctx, Timeout: 10 * time.Minute,
					t: t, localCluster: c.localCluster, abort: c.abort, api: api, created: c.created,
				}})
			})
			return nil
		})
	}
	c.Must(group.Wait())
}

func (m *mediaTest) getImage(target, format string) string {
	m.shared.mu.Lock()
	defer m.shared.mu.Unlock()
	if m.shared.images[target+format] == "" {
		m.shared.images[target+format] = m.WriteImage(target, format, "--checksums=false")
	}
	return m.shared.images[target+format]
}

func (m *mediaTest) addFirmwareVM(target string, firmware qemu.Firmware) *qemu.VM {
	m.shared.mu.Lock()
	defer m.shared.mu.Unlock()
	vm := m.AddVM(target)
	vm.Firmware, vm.Accel = firmware, m.selectAccelerator(vm.Arch)
	return vm
}

// ensureControlPlane returns the control plane, which is started by the first step that needs it and keeps running afterwards.
func (m *mediaTest) ensureControlPlane() *qemu.VM {
	iso := m.getImage("roles/control-plane", "iso")
	m.shared.mu.Lock()
	defer m.shared.mu.Unlock()
	if m.shared.controlPlane == nil {
		vm := m.AddVM("cp1")
		vm.Accel, vm.Disks = m.selectAccelerator(vm.Arch), []qemu.Disk{{Path: iso, Bus: qemu.CD}, m.createBlankDisk(vm, "SYSTEM")}
		m.Must(vm.Start(m.shared.cluster.t.Context()))
		m.shared.controlPlane = vm
	}
	return m.shared.controlPlane
}

func (m *mediaTest) createBlankDisk(vm *qemu.VM, serial string) qemu.Disk {
	disk, err := vm.CreateBlankDisk(mediaDiskSize)
	m.Must(err)
	disk.Serial = serial
	return disk
}

func (m *mediaTest) addQcow2VM(target string, firmware qemu.Firmware) *qemu.VM {
	vm := m.addFirmwareVM(target, firmware)
	vm.Disks = []qemu.Disk{m.CopyDisk(vm, m.getImage(target, "qcow2"))}
	return vm
}

// addInstallerVM returns a machine with its ISO and, after that, a blank disk.
func (m *mediaTest) addInstallerVM(target string, bus qemu.Bus, firmware qemu.Firmware) *qemu.VM {
	vm := m.addFirmwareVM(target, firmware)
	vm.Disks = []qemu.Disk{{Path: m.getImage(target, "iso"), Bus: bus, Snapshot: bus == qemu.USB}, m.createBlankDisk(vm, "SYSTEM")}
	return vm
}

// waitForMachineID waits for a machine's systemd, checks the filesystem type of its /var, and returns its machine ID.
func (m *mediaTest) waitForMachineID(vm *qemu.VM, filesystem string) string {
	m.t.Helper()
	found := m.Expect(vm, `machine ([0-9a-f]{32}) has /var on (\w+)`)
	if found[2] != filesystem {
		m.t.Fatalf("%s has /var on %s, expected %s", vm.Name, found[2], filesystem)
	}
	return found[1]
}

// startUntilReady boots vm, waits until its node is Ready, and returns its machine ID.
func (m *mediaTest) startUntilReady(vm *qemu.VM, filesystem string) string {
	m.t.Helper()
	m.ensureControlPlane()
	m.Start(vm)
	return m.waitUntilReady(vm, filesystem)
}

func (m *mediaTest) waitUntilReady(vm *qemu.VM, filesystem string) string {
	m.t.Helper()
	id := m.waitForMachineID(vm, filesystem)
	if _, seen := m.shared.machineIDs.LoadOrStore(id, true); seen {
		m.t.Fatalf("%s has the machine ID of an earlier machine", vm.Name)
	}
	m.WaitUntil(vm.Name+" to be Ready", func() error {
		nodes, err := m.API().Nodes().List(m.Ctx)
		if err == nil && !slices.ContainsFunc(nodes, func(n *corev1.Node) bool {
			ready, _ := kubeobject.IsNodeReady(n)
			return ready && n.Status.NodeInfo.MachineID == id
		}) {
			err = errors.New("no Ready node has its machine ID")
		}
		return err
	})
	return id
}

// joinAndPowerOff calls startUntilReady and then powers vm off.
func (m *mediaTest) joinAndPowerOff(vm *qemu.VM, filesystem string) string {
	m.t.Helper()
	defer vm.Kill()
	return m.startUntilReady(vm, filesystem)
}

func hasMatchingLine(lines []string, pattern string) bool {
	return slices.ContainsFunc(lines, regexp.MustCompile(pattern).MatchString)
}

// expectBootFailure starts a machine, which must stop with an error that contains reason.
func (m *mediaTest) expectBootFailure(vm *qemu.VM, reason string) {
	m.t.Helper()
	m.shared.cluster.AllowFatalError(regexp.QuoteMeta(reason))
	m.Start(vm)
	m.Expect(vm, testutil.EventPattern(console.Stopped, reason))
}

// assertUnmodified checks that a sparse disk file has not been written to since the stat output before.
func (m *mediaTest) assertUnmodified(path string, before string) {
	m.t.Helper()
	if after := binaries.Run(m.t, "stat", "--format=%b %y", path); after != before {
		m.t.Fatalf("%s was written to: its blocks and time were %s and are %s", path, before, after)
	}
}
