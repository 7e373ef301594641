package install

import (
	"errors"
	"fmt"
	"os"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
)

// diskClass is what a disk contains, relative to the node that is being installed.
type diskClass int

const (
	// classUnreadable is the zero value, so that a failed probe permits nothing.
	classUnreadable diskClass = iota
	classBlank
	// classForeign is data that kubekiln did not write.
	classForeign
	// classUnidentified is a kubekiln disk that may be this node's.
	classUnidentified
	classThisNode
	// classOtherNode is another node of this cluster, or this node under a former name or role.
	classOtherNode
	classOtherCluster
)

// probedDisk is a disk and what it contains.
type probedDisk struct {
	blockdev.Disk
	class diskClass
	// description is a noun phrase for the disk's content, used in error messages.
	description string
	// guid is the GUID of the partition table, if there is a valid one.
	guid uuid.UUID
}

// probeDisk classifies a disk relative to the node that spec describes.
func probeDisk(disk blockdev.Disk, spec *slot.Spec) probedDisk {
	probed := probedDisk{Disk: disk}
	device, err := disk.Open(os.O_RDONLY)
	if err == nil {
		defer device.Close()
		err = probed.classify(device.Content, spec)
	}
	if err != nil {
		probed.class, probed.description = classUnreadable, fmt.Sprintf("data that cannot be read (%v)", err)
	}
	return probed
}

func (p *probedDisk) classify(content extent.Map, spec *slot.Spec) error {
	blank, err := blockdev.IsBlank(content)
	if err != nil {
		return err
	}
	table, err := layout.ReadTable(content)
	switch {
	case errors.Is(err, layout.ErrNoTable), err == nil && len(table.Partitions) == 0:
		return p.classifyWithoutTable(content, blank)
	case err != nil:
		return err
	case !table.IsNodeDisk():
		p.class, p.description = classForeign, "other data"
		return nil
	}
	p.guid = table.GUID
	if p.class, p.description, err = identifyOwner(table, content, spec); err != nil {
		p.class, p.description = classUnidentified, fmt.Sprintf("a kubekiln node that cannot be identified (%v)", err)
	}
	return nil
}

// classifyWithoutTable distinguishes a node's disk that lost its partition table from blank and foreign disks.
// An interrupted install leaves blank ends, a slot and no data filesystem, and counts as blank.
func (p *probedDisk) classifyWithoutTable(content extent.Map, blankEnds bool) error {
	filesystems, err := layout.FindDataFilesystems(content)
	isNodeDisk := len(filesystems) > 0
	if err == nil && !isNodeDisk && !blankEnds {
		isNodeDisk, err = layout.HasNodeSignature(content)
	}
	switch {
	case isNodeDisk:
		p.class, p.description = classUnidentified, "a kubekiln node whose partition table is missing or corrupt"
	case blankEnds:
		p.class, p.description = classBlank, "nothing"
	default:
		p.class, p.description = classForeign, "other data"
	}
	return err
}
