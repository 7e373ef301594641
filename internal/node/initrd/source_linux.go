package initrd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
)

const (
	// diskTimeout allows for a RAID controller that spins up its drives one by one.
	diskTimeout = 2 * time.Minute
	// pollInterval is the interval between checks for a device or a file that the boot waits for.
	pollInterval = 50 * time.Millisecond
)

// source is a bootable slot.
type source struct {
	archive slot.Archive
	// installer is set for an ISO and for a network boot.
	installer bool
	// file contains the archive.
	file *os.File

	// The remaining fields are unset for an in-memory slot.
	disk      blockdev.Disk
	table     *layout.Table
	partition *layout.Partition
}

// locateBootSource finds the slot that the kernel was loaded from.
func locateBootSource(ctx context.Context, args kernelArgs) (src *source, err error) {
	if !args.has(slot.ArgSlot) {
		return openNetbootSource()
	}
	err = retry.Policy{Backoff: retry.Constant(pollInterval), Timeout: diskTimeout}.Do(ctx, func() error {
		disks, err := blockdev.List("/")
		if err != nil {
			return retry.Permanent(err)
		}
		for _, disk := range disks {
			src, err = openSource(disk, func(p layout.Partition) bool { return strings.EqualFold(p.GUID.String(), args[slot.ArgSlot]) })
			if src != nil || err != nil {
				return retry.Permanent(err)
			}
		}
		return fmt.Errorf("no disk has the boot partition %s. %s", args[slot.ArgSlot], blockdev.Describe(disks))
	})
	return src, err
}

// openSource opens the slot in the first partition of disk for which matches returns true. It returns nil if there is none,
// and also for an unreadable disk, which may be an unrelated drive.
func openSource(disk blockdev.Disk, matches func(layout.Partition) bool) (*source, error) {
	device, err := disk.Open(os.O_RDONLY)
	if err != nil {
		return nil, nil //nolint:nilerr // see above
	}
	if table, err := layout.ReadTable(device.Content); err == nil {
		for i, p := range table.Partitions {
			if matches(p) {
				archive, err := table.ReadSlot(device.Content, p.Name)
				return &source{archive, p.Name == layout.PartInstaller, device.File, disk, table, &table.Partitions[i]}, err
			}
		}
	}
	return nil, device.Close()
}

// openNetbootSource concatenates the two archives that were loaded as initrds.
func openNetbootSource() (*source, error) {
	src := &source{installer: true}
	for _, name := range []string{slot.NetbootNode, slot.NetbootSystem} {
		f, err := os.Open("/" + name)
		if err != nil {
			return nil, fmt.Errorf("a network boot needs all of its initrds, and memory for twice their size: %w", err)
		}
		content, err := extent.FromFile(f)
		if err != nil {
			return nil, err
		}
		archive, err := slot.Read(content)
		if err != nil {
			return nil, fmt.Errorf("read %s, which may be truncated because of insufficient memory: %w", name, err)
		}
		src.archive, src.file = append(archive, src.archive...), f
	}
	config, err := os.ReadFile("/" + slot.NetbootConfig)
	if errors.Is(err, os.ErrNotExist) {
		return src, nil
	} else if err == nil {
		config, err = restoreSpecVersion(config)
	}
	src.archive = src.archive.With(slot.FileConfig, extent.FromBytes(config))
	return src, err
}

// modifyDisk opens the source's disk for writing and calls modify with it.
func (s *source) modifyDisk(modify func(*blockdev.Device) error) error {
	device, err := s.disk.Open(os.O_RDWR)
	if err != nil {
		return err
	}
	defer device.Close()
	return modify(device)
}
