package install

import (
	"os"
	"slices"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
)

// writeDisk installs archive to disk, whose partition table gets the GUID installID.
func writeDisk(disk blockdev.Disk, archive slot.Archive, installID uuid.UUID) error {
	table, content, err := layout.BuildDisk(archive, layout.Geometry{Size: disk.Size, SectorSize: disk.SectorSize, Seed: installID})
	if err != nil {
		return err
	}
	device, err := disk.Open(os.O_RDWR)
	if err != nil {
		return err
	}
	defer device.Close()
	oldFilesystems, err := layout.FindDataFilesystems(device.Content)
	if err != nil {
		return err
	}
	return writeInOrder(device, table, content, oldFilesystems)
}

// writeInOrder orders its writes so that after a power failure the disk is unchanged, blank or completely installed.
// Both ends are zeroed first and written last: in between the disk is classified as blank, and firmware skips it. That
// classification also requires zeroing the superblocks of the data filesystems at the offsets oldFilesystems.
func writeInOrder(d slot.Device, table *layout.Table, content extent.Map, oldFilesystems []int64) error {
	const edge = blockdev.EdgeSize
	zeros := extent.Map{Size: edge}
	head, tail := table.Encode()
	slotA := table.FindPartition(layout.PartSlotA)
	// The write ends after the zeros that terminate the archive. The rest of the slot is never read.
	var end int64
	for _, e := range content.Slice(0, slotA.Start+slotA.Size).Extents {
		end = min(extent.RoundUp(e.End(), edge)+edge, slotA.Start+slotA.Size)
	}
	for _, offset := range slices.Concat([]int64{content.Size - edge, 0}, oldFilesystems, []int64{table.FindPartition(layout.PartSlotB).Start}) {
		if err := slot.WriteDurably(d, zeros, offset); err != nil {
			return err
		}
	}
	for _, step := range []struct {
		offset int64
		part   extent.Map
	}{
		{edge, content.Slice(edge, end-edge)},
		{0, head},
		{content.Size - tail.Size, tail},
	} {
		if err := slot.WriteDurably(d, step.part, step.offset); err != nil {
			return err
		}
	}
	return nil
}
