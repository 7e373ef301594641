package initrd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
	"github.com/kubekiln/kubekiln/internal/node/initrd/install"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// runInstaller runs the installer on medium, and returns the slot to boot, which is on a disk or in memory.
func runInstaller(ctx context.Context, medium *source, args kernelArgs) (*source, error) {
	system, err := openSystem(medium.archive, "installer", false)
	if err != nil {
		return nil, err
	}
	staging, err := openStagingRoot(system)
	if err != nil {
		return nil, err
	}
	installer := install.Installer{
		Archive:        medium.archive,
		Reinstall:      args.has(slot.ArgReinstall),
		ReinstallValue: args[slot.ArgReinstall],
		Netboot:        medium.table == nil,
		MACs:           listMACs,
		Disks:          func() ([]blockdev.Disk, error) { return staging.listSettledDisks(medium.disk) },
		Connect:        staging.startNetwork,
		DeviceTimeout:  30 * time.Second,
	}
	result, err := installer.Run(ctx)
	if err := errors.Join(err, staging.close(), system.close()); err != nil {
		return nil, err
	}
	if result.Ephemeral != nil {
		return medium.copyToMemory(ctx, result.Ephemeral)
	}
	installed, trial, err := openInstalledSlot(result.Disk)
	if err != nil {
		return nil, err
	}
	runningID, err1 := medium.archive.SystemID(ctx)
	installedID, err2 := installed.archive.SystemID(ctx)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	if trial != nil || runningID != installedID {
		return nil, installed.kexecKernel(trial)
	}
	return installed, errors.Join(medium.file.Close(), installed.modifyDisk(rereadTable))
}

// listSettledDisks lists all disks except medium, once the list has been unchanged for settleInterval.
func (staging *stagingRoot) listSettledDisks(medium blockdev.Disk) ([]blockdev.Disk, error) {
	const settleInterval = 2 * time.Second
	var previous []blockdev.Disk
	for first := true; ; first = false {
		if err := staging.waitForUdev(); err != nil {
			return nil, err
		}
		disks, err := blockdev.List("/")
		if err != nil {
			return nil, err
		}
		if !first && slices.Equal(disks, previous) {
			return slices.DeleteFunc(disks, func(d blockdev.Disk) bool { return d.Path == medium.Path }), nil
		}
		previous = disks
		time.Sleep(settleInterval) // Jitter could shorten the interval, and a late disk would be missed.
	}
}

func listMACs() ([]cluster.MAC, error) {
	links, err := net.Interfaces()
	var macs []cluster.MAC
	for _, link := range links {
		if len(link.HardwareAddr) > 0 {
			macs = append(macs, cluster.MAC(link.HardwareAddr.String()))
		}
	}
	return macs, err
}

// copyToMemory returns archive as an in-memory source that does not depend on the boot medium.
func (s *source) copyToMemory(ctx context.Context, archive slot.Archive) (*source, error) {
	if s.table == nil {
		return &source{archive: archive, file: s.file}, nil
	}
	defer s.file.Close()
	content, err := archive.Encode()
	if err != nil {
		return nil, err
	}
	f, err := copyToMemoryFile(ctx, content)
	if err != nil {
		return nil, fmt.Errorf("copy the OS to memory: %w", err)
	}
	archive, err = slot.Read(extent.FromSection(f, 0, content.Size))
	return &source{archive: archive, file: f}, err
}

// copyToMemoryFile copies content to an unlinked in-memory file.
func copyToMemoryFile(ctx context.Context, content extent.Map) (*os.File, error) {
	f, err := os.CreateTemp("/", "")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	defer os.Remove(f.Name())
	if err := content.WriteSparse(ctx, f); err != nil {
		return nil, err
	}
	return os.Open(f.Name()) // kexec rejects a file that is open for writing.
}

// openInstalledSlot selects the slot of disk as GRUB would, which consumes a pending trial boot. For a trial boot it also returns
// the kernel arguments that GRUB would add.
func openInstalledSlot(disk blockdev.Disk) (src *source, trial []string, err error) {
	device, err := disk.Open(os.O_RDWR)
	if err != nil {
		return nil, nil, err
	}
	defer device.Close()
	table, err := layout.ReadTable(device.Content)
	if err != nil {
		return nil, nil, fmt.Errorf("read %s: %w", disk.Path, err)
	}
	state, err := table.ReadState(device.Content)
	if err == nil && state.Next != "" {
		trial = []string{fmt.Sprint(slot.ArgTrial, "=", state.TrialTimeoutSeconds), "panic=10"}
		err = table.SetState(device.Content, device, layout.State{Active: state.Active})
	}
	if err != nil {
		return nil, nil, err
	}
	name := cmp.Or(state.Next, state.Active).Partition()
	src, err = openSource(disk, func(p layout.Partition) bool { return p.Name == name })
	if src == nil && err == nil {
		err = fmt.Errorf("%s has no partition %s", disk.Path, name)
	}
	return src, trial, err
}

// kexecKernel boots the slot's kernel. It returns only on error.
func (s *source) kexecKernel(trial []string) error {
	console.Printf(console.InstallKexec, "starting the kernel that is installed on %s", s.disk.Path)
	spec, err := s.archive.ReadSpec()
	if err != nil {
		return err
	}
	args := slices.Concat(spec.KernelArgs, []string{slot.ArgSlot + "=" + s.partition.GUID.String()}, trial)
	kernel, err1 := copyToMemoryFile(context.Background(), s.archive.Get(slot.FileKernel))
	initrd, err2 := copyToMemoryFile(context.Background(), s.archive.Initrd())
	if err = errors.Join(err1, err2); err == nil {
		err = unix.KexecFileLoad(int(kernel.Fd()), int(initrd.Fd()), strings.Join(args, " "), 0)
	}
	if err == nil {
		err = unix.Reboot(unix.LINUX_REBOOT_CMD_KEXEC)
	}
	err = fmt.Errorf("start the kernel on %s: %w; boot from that disk instead", s.disk.Path, err)
	if trial != nil {
		handleFatalError(kernelArgs{slot.ArgTrial: ""}, err)
	}
	return err
}
