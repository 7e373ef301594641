package initrd

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	dataBlockSize = 4096
	// resizeFilesystem is EXT4_IOC_RESIZE_FS.
	resizeFilesystem = 0x40086610
)

// growDataPartition extends the partition table to the disk size, and makes the kernel reread it.
func (s *source) growDataPartition() error {
	if s.table == nil {
		return nil
	}
	if s.disk.SectorSize != s.table.SectorSize {
		return fmt.Errorf("disk %s has sector size %d, but the image requires %d: install from the ISO",
			s.disk.Path, s.disk.SectorSize, s.table.SectorSize)
	}
	if s.disk.Size < s.table.DiskSize {
		return fmt.Errorf("disk %s has %d MiB, but the image requires %d MiB", s.disk.Path, s.disk.Size/layout.MiB, s.table.DiskSize/layout.MiB)
	}
	if !s.table.Grow(s.disk.Size) {
		return nil
	}
	if err := s.modifyDisk(func(d *blockdev.Device) error { return errors.Join(s.table.Write(d), rereadTable(d)) }); err != nil {
		return fmt.Errorf("grow the data partition: %w", err)
	}
	return nil
}

func rereadTable(d *blockdev.Device) error {
	if err := ioctl(d.File, unix.BLKRRPART, nil); err != nil {
		return fmt.Errorf("reread the partition table of %s: %w", d.Name(), err)
	}
	return nil
}

// mountData mounts /var in r: the data partition, or a tmpfs for an in-memory slot.
func (s *source) mountData(r root) error {
	var err error
	if s.table == nil {
		err = mount("tmpfs", r.path("/var"), "tmpfs", 0, "mode=755,size=75%")
	} else {
		err = s.mountDataPartition(r)
	}
	if err != nil {
		return fmt.Errorf("set up /var: %w", err)
	}
	// Packages expect the directories that they created in /var.
	return r.runCommand("/usr/bin/cp", "--archive", "--update=none", "--no-target-directory", "/usr/share/factory/var", "/var")
}

func (s *source) mountDataPartition(r root) error {
	index := slices.IndexFunc(s.table.Partitions, func(p layout.Partition) bool { return p.Name == layout.PartData })
	if index < 0 {
		return fmt.Errorf("%s has no partition %s", s.disk.Path, layout.PartData)
	}
	data, device := &s.table.Partitions[index], s.disk.PartitionPath(index+1)
	if err := s.prepareDataFilesystem(r, data, device); err != nil {
		return err
	}
	if err := mount(device, r.path("/var"), "ext4", unix.MS_NOATIME, ""); err != nil {
		return err
	}
	// The resize is journaled, so it is safe against power loss. It is a no-op if the size already matches.
	mounted, err := os.Open(r.path("/var"))
	if err != nil {
		return err
	}
	defer mounted.Close()
	blocks := uint64(data.Size / dataBlockSize)
	if err := ioctl(mounted, resizeFilesystem, unsafe.Pointer(&blocks)); err != nil {
		console.Printf(console.BootResizeFailed, "cannot resize /var to %d MiB: %v", data.Size/layout.MiB, err)
	}
	return nil
}

// prepareDataFilesystem formats the data partition if it has the attribute layout.Unformatted, and otherwise checks it.
func (s *source) prepareDataFilesystem(r root, data *layout.Partition, device string) error {
	if data.Attributes&layout.Unformatted == 0 {
		if err := r.runCommand("/usr/sbin/e2fsck", "-p", device); err != nil && !isRepairedExitCode(err) {
			return fmt.Errorf("%s was not formatted; repair it with e2fsck from a rescue system, or reinstall the node: %w", device, err)
		}
		return nil
	}
	console.Printf(console.BootFormattingData, "formatting the data partition %s (%d MiB)", device, data.Size/layout.MiB)
	// An old journal is harmless, because its checksums are seeded by the new filesystem's UUID.
	err := r.runCommand("/usr/sbin/mke2fs", "-q", "-F", "-t", "ext4", "-T", "default", "-b", fmt.Sprint(dataBlockSize), "-m", "1",
		"-L", layout.PartData, "-E", "nodiscard,lazy_itable_init,lazy_journal_init", device)
	if err != nil {
		return err
	}
	data.Attributes &^= layout.Unformatted
	return s.modifyDisk(func(d *blockdev.Device) error { return s.table.Write(d) })
}

// isRepairedExitCode reports whether the exit code of e2fsck only indicates that it corrected errors.
func isRepairedExitCode(err error) bool {
	var exit *exec.ExitError
	return errors.As(err, &exit) && exit.ExitCode() > 0 && exit.ExitCode() < 4
}
