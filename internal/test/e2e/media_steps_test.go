//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func (m *mediaTest) testReferenceTools() {
	raw, iso := m.getImage("roles/worker", "raw"), m.getImage("roles/worker", "iso")
	binaries.Run(m.t, "qemu-img", "check", m.getImage("roles/worker", "qcow2"))
	binaries.Run(m.t, "qemu-img", "compare", raw, m.getImage("roles/worker", "qcow2"))
	imagetest.CheckISO(m.t, iso)
	for _, image := range []string{raw, iso} {
		imagetest.CheckTable(m.t, image)
		imagetest.CheckESP(m.t, image)
	}
}

func (m *mediaTest) testFullDisk() {
	const script = `mount -t tmpfs -o size=100m tmpfs "$1" || exit
		"$2" image "$3" --role worker --format raw,iso --checksums=false --out "$1/out" 2>&1 && exit 1
		find "$1" -type f -size +0`
	printed := binaries.Run(m.t, "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", m.t.TempDir(), m.NewCommand().Path, m.File)
	if !regexp.MustCompile(`roles/worker: write (disk.raw|boot.iso): no space left on device\n$`).MatchString(printed) {
		m.t.Fatalf("expected an ENOSPC error and no remaining files, got:\n%s", printed)
	}
}

func (m *mediaTest) testUsedDisk() {
	vm := m.addInstallerVM("roles/worker", qemu.CD, qemu.BIOS)
	disk := vm.Disks[1].Path
	binaries.Run(m.t, "mkfs.fat", disk)
	before := binaries.Run(m.t, "stat", "--format=%b %y", disk)
	m.expectBootFailure(vm, "/dev/vda contains other data, and was not modified")
	m.Expect(vm, `/dev/vda +size 6.4GB .* serial "SYSTEM"`)
	vm.Kill()
	m.assertUnmodified(disk, before)
}

// flipBit returns a copy of an image with one bit changed in a member of its slot.
func (m *mediaTest) flipBit(vm *qemu.VM, image, member string, getOffset func(content extent.Map) int64) string {
	path := m.createBlankDisk(vm, "").Path
	binaries.Run(m.t, "cp", "--sparse=always", image, path)
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	m.Must(err)
	defer f.Close()
	disk, err := extent.FromFile(f)
	m.Must(err)
	table, err := layout.ReadTable(disk)
	m.Must(err)
	archive, err := table.ReadActiveSlot(disk)
	m.Must(err)
	content := archive.Get(member)
	offset := content.Extents[0].SourceOffset + getOffset(content)
	b, err := disk.Slice(offset, 1).ReadAll()
	m.Must(err)
	_, err = f.WriteAt([]byte{b[0] ^ 1}, offset)
	m.Must(err)
	return path
}

func (m *mediaTest) testFlippedByte() {
	vm := m.addFirmwareVM("roles/worker", qemu.BIOS)
	// The superblock's time: a field that squashfs itself does not validate.
	vm.Disks = []qemu.Disk{{Path: m.flipBit(vm, m.getImage("roles/worker", "raw"), slot.FileDebian, func(extent.Map) int64 { return 8 })}}
	m.expectBootFailure(vm, "the OS image is corrupted")
	vm.Kill()
	if !hasMatchingLine(vm.Console.Lines(), `verity: .*data block 0 is corrupted`) {
		m.t.Fatal("dm-verity did not name the block")
	}

	vm = m.addInstallerVM("roles/worker", qemu.CD, qemu.BIOS)
	vm.Disks[0].Path = m.flipBit(vm, vm.Disks[0].Path, slot.FileKubernetes, func(content extent.Map) int64 { return content.Size / 2 })
	before := binaries.Run(m.t, "stat", "--format=%b %y", vm.Disks[1].Path)
	m.expectBootFailure(vm, "the OS image is corrupted")
	vm.Kill()
	m.assertUnmodified(vm.Disks[1].Path, before)
}

func (m *mediaTest) testRoleInstaller() {
	id := m.waitUntilReady(m.ensureControlPlane(), "ext4")
	node, err := m.API().Nodes().Get(m.Ctx, "cp1")
	if m.Must(err); node.Status.NodeInfo.MachineID != id {
		m.t.Fatal("the machine did not become cp1")
	}
}

func (m *mediaTest) testDataDisks() {
	vm := m.addQcow2VM("roles/storage", qemu.UEFI)
	vm.Disks = append(vm.Disks, m.createBlankDisk(vm, "VOLUMES"), m.createBlankDisk(vm, "FILES"))
	defer vm.Kill()
	m.startUntilReady(vm, "ext4")
	if found := m.Expect(vm, `storage:(.*)`)[1]; found != " ext4 volumes" {
		m.t.Fatalf("the data disks reported %q, expected an ext4 mount and the group volumes", found)
	}
}

func (m *mediaTest) testInstalledDisk() {
	vm := m.addInstallerVM("roles/worker", qemu.CD, qemu.UEFI)
	id := m.startUntilReady(vm, "ext4")
	m.waitWithTimeout("the power button to shut the machine down", vm.PowerOff)
	vm.Disks = vm.Disks[1:]
	m.Must(os.Truncate(vm.Disks[0].Path, 2*mediaDiskSize))
	if size := m.restartWithMachineID(vm, id); size < mediaDiskSize {
		m.t.Fatalf("/var has %d bytes on a disk that grew by %d", size, mediaDiskSize)
	}
}

// restartWithMachineID starts a machine again, which must have preserved its data, and returns the size of /var.
func (m *mediaTest) restartWithMachineID(vm *qemu.VM, id string) int64 {
	m.t.Helper()
	m.Start(vm)
	defer vm.Kill()
	if again := m.waitForMachineID(vm, "ext4"); again != id {
		m.t.Fatalf("%s restarted with the machine ID %s, expected %s", vm.Name, again, id)
	}
	return testutil.Must(strconv.ParseInt(m.Expect(vm, `: size (\d+)`)[1], 10, 64))
}

func (m *mediaTest) testRepeatedInstall() {
	vm := m.addInstallerVM("roles/worker", qemu.USB, qemu.BIOS)
	m.Start(vm)
	m.Expect(vm, testutil.EventPattern(console.InstallWriting, "/dev/vda"))
	m.waitWithTimeout("the first bytes on the disk", func(ctx context.Context) error {
		return retry.Policy{Backoff: retry.Constant(20 * time.Millisecond)}.Do(ctx, func() error {
			if !m.hasBootLoader(vm.Disks[1].Path) {
				return errors.New("the first partition is blank")
			}
			return nil
		})
	})
	vm.Kill()
	id := m.joinAndPowerOff(vm, "ext4")

	// This installer is not the installed system, so it must start the installed kernel with kexec.
	text := append(testutil.Must(os.ReadFile(m.File)), "base: {kernelArgs: [newer=1]}\n"...)
	m.File, m.Out = filepath.Join(m.Dir, "newer.yaml"), filepath.Join(m.Dir, "newer")
	m.Must(os.WriteFile(m.File, text, 0o600))
	vm.Disks[0].Path = m.WriteImage("roles/worker", "iso", "--checksums=false")
	m.restartWithMachineID(vm, id)
	if !hasMatchingLine(vm.Console.Lines(), testutil.EventPattern(console.InstallKexec)) {
		m.t.Fatal("the installer did not start the installed kernel")
	}

	previousLineCount := len(vm.Console.Lines())
	m.Start(vm)
	defer vm.Kill()
	m.WaitUntil("the reinstall to begin", func() error {
		// GRUB's menu has no line ends to wait for, and keys that are sent too early are lost.
		m.Must(vm.WriteConsole("r"))
		if !hasMatchingLine(vm.Console.Lines()[previousLineCount:], testutil.EventPattern(console.InstallVerifying)) {
			return errors.New("no console line matches")
		}
		return nil
	})
	m.Expect(vm, testutil.EventPattern(console.InstallCompleted))
	m.Expect(vm, testutil.EventPattern(console.BootFormattingData))
}

// hasBootLoader reports whether the installer has begun to write, which it does from the first partition on.
func (m *mediaTest) hasBootLoader(path string) bool {
	f, err := os.Open(path)
	m.Must(err)
	defer f.Close()
	start, err := extent.FromSection(f, layout.MiB, 512).ReadAll()
	m.Must(err)
	return !bytes.Equal(start, make([]byte, len(start)))
}

func (m *mediaTest) testBootFromMemory() {
	vm := m.addInstallerVM("roles/memory", qemu.USB, qemu.UEFI)
	before := binaries.Run(m.t, "stat", "--format=%b %y", vm.Disks[1].Path)
	m.joinAndPowerOff(vm, "tmpfs")
	m.assertUnmodified(vm.Disks[1].Path, before)
}
