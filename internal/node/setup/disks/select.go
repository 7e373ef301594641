package disks

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
)

// assignment is an entry of disks and the disk that it selects.
type assignment struct {
	cluster.Disk
	index  int
	device blockdev.Disk
}

// selectDisks returns an assignment for each entry, in their order.
func selectDisks(ctx context.Context, root host.Root, state *diskState, entries []cluster.Disk) ([]assignment, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	present, err := blockdev.List(string(root))
	if err != nil {
		return nil, err
	}
	// This excludes the system disk, which may also match by model or size.
	present = slices.DeleteFunc(present, func(d blockdev.Disk) bool { return d.ReadOnly || d.Partitioned })
	var assignments []assignment
	for index, entry := range entries {
		device, err := blockdev.Select(present, entry.Match)
		if recordIndex := state.findRecord(entry); err == nil && recordIndex >= 0 {
			device, err = findFilesystem(ctx, present, state.Mounts[recordIndex].UUID, device)
		}
		if err != nil {
			return nil, fmt.Errorf("select disks[%d] among those without partitions: %w", index, err)
		}
		if first := slices.IndexFunc(assignments, func(a assignment) bool { return a.device == device }); first >= 0 {
			return nil, fmt.Errorf("disks[%d] and disks[%d] both match %s", first, index, device.Path)
		}
		assignments = append(assignments, assignment{entry, index, device})
	}
	return assignments, nil
}

// findFilesystem returns the disk that has the UUID, or else matched. Device names can change between boots.
func findFilesystem(ctx context.Context, present []blockdev.Disk, uuid string, matched blockdev.Disk) (blockdev.Disk, error) {
	for _, device := range append([]blockdev.Disk{matched}, present...) {
		if actual, err := probeTag(ctx, device, "UUID"); err != nil || actual == uuid {
			return device, err
		}
	}
	return matched, nil
}
