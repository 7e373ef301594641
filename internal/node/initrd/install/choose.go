package install

import (
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
)

const reinstallHint = "To erase it, choose Reinstall in the ISO's menu, or use kubekiln serve --reinstall"

// chooseDisk returns the disk to install to or, with keepData set, the disk to boot the node from.
func chooseDisk(disks []blockdev.Disk, spec *slot.Spec) (target blockdev.Disk, keepData bool, err error) {
	// Device names change between boots, so every disk is probed.
	probed := map[blockdev.Disk]probedDisk{}
	reinstall := spec.Reinstall
	var nodeDisks, candidates []blockdev.Disk
	for _, disk := range disks {
		p := probeDisk(disk, spec)
		probed[disk] = p
		if spec.InstallID != uuid.Nil && p.guid == spec.InstallID {
			reinstall = false
		}
		switch {
		case disk.ReadOnly:
		case p.class == classThisNode:
			nodeDisks = append(nodeDisks, disk)
		// Without install.disk, a removable disk is not a candidate.
		case !disk.Removable || spec.Install.Disk != (cluster.DiskMatch{}):
			candidates = append(candidates, disk)
		}
	}
	if len(nodeDisks) == 1 {
		return nodeDisks[0], !reinstall, nil
	}
	if len(nodeDisks) > 1 {
		candidates = nodeDisks
	}
	if target, err = blockdev.Select(candidates, spec.Install.Disk); err != nil {
		return target, false, fmt.Errorf("choose a disk by install.disk: %w", err)
	}
	if len(nodeDisks) > 1 {
		return target, !reinstall, nil
	}

	if reason := getRejectionReason(probed[target], candidates, spec, reinstall); reason != "" {
		return target, false, fmt.Errorf("%s contains %s, and was not modified. %s. %s",
			target.Path, probed[target].description, reason, blockdev.Describe(candidates))
	}
	for _, disk := range disks {
		if p := probed[disk]; disk != target && p.mayBeSystemDisk() && !isUniqueWithoutPath([]blockdev.Disk{target, disk}, spec.Install.Disk) {
			return target, false, fmt.Errorf("%s was not modified, because the system disk may be %s (read-only: %t), which contains %s. "+
				"Remove that disk, or set install.disk to a serial, model or size that excludes it. %s",
				target.Path, disk.Path, disk.ReadOnly, p.description, blockdev.Describe(disks))
		}
	}
	return target, false, nil
}

// getRejectionReason returns why target, which does not contain this node, must not be written, or "".
func getRejectionReason(target probedDisk, candidates []blockdev.Disk, spec *slot.Spec, reinstall bool) string {
	match := spec.Install.Disk
	switch class := target.class; {
	case class == classBlank:
		return ""
	case class == classUnreadable:
		return "Check or replace the disk"
	case class == classForeign && !target.Partitioned && match.Serial == "" && slices.ContainsFunc(spec.DataDisks, target.Matches):
		return "It matches an entry of disks, so the system disk may be missing. To overwrite it, set install.disk.serial"
	case class == classUnidentified && !reinstall:
		return reinstallHint
	case class == classOtherNode && (!reinstall || !spec.Install.Wipe):
		return reinstallHint + ", with install.wipe set"
	case class != classUnidentified && !spec.Install.Wipe:
		return "Set install.wipe to overwrite it"
	case len(candidates) > 1 && !isUniqueWithoutPath(candidates, match):
		return "With several disks, install.disk needs a serial, model or size that matches only one"
	}
	return ""
}

// mayBeSystemDisk reports whether installing to another disk could abandon this node's data.
func (p probedDisk) mayBeSystemDisk() bool {
	return !p.Removable && p.class != classBlank && p.class != classForeign && p.class != classOtherCluster
}

// isUniqueWithoutPath reports whether match selects one disk without its path, which can change between boots.
func isUniqueWithoutPath(disks []blockdev.Disk, match cluster.DiskMatch) bool {
	match.Path = ""
	_, err := blockdev.Select(disks, match)
	return err == nil
}
