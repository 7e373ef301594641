package images

import (
	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
)

// Image is a system for one machine, or for any machine of one role.
type Image struct {
	System *System
	Spec   slot.Spec
	// Config is the Ignition config, and the only secret. Without one, the machine fetches it from
	// Spec.ConfigURL or from its platform.
	Config []byte
}

// BuildArchive returns the content of the machine's slot.
func (img *Image) BuildArchive() (slot.Archive, error) {
	return img.appendMachineMembers(img.System.Archive)
}

func (img *Image) appendMachineMembers(a slot.Archive) (slot.Archive, error) {
	spec := img.Spec
	spec.KernelArgs = img.System.kernelArgs
	return a.ForMachine(spec, img.Config)
}

// BuildDisk returns the machine's disk.
func (img *Image) BuildDisk() (extent.Map, error) {
	archive, seed, err := img.buildArchiveAndGUID("disk")
	if err != nil {
		return extent.Map{}, err
	}
	_, disk, err := layout.BuildDisk(archive, layout.Geometry{SectorSize: 512, Seed: seed})
	return disk, err
}

// BuildISO returns the machine's installer, which boots as a CD and as a USB disk.
func (img *Image) BuildISO() (extent.Map, error) {
	archive, seed, err := img.buildArchiveAndGUID("iso")
	if err != nil {
		return extent.Map{}, err
	}
	return layout.BuildISO(archive, seed)
}

// BuildNodeInitrd returns the last initrd of a network boot, which contains the spec and the config.
func (img *Image) BuildNodeInitrd() (extent.Map, error) {
	archive, err := img.appendMachineMembers(nil)
	if err != nil {
		return extent.Map{}, err
	}
	return packAsInitrd(slot.NetbootNode, archive)
}

// buildArchiveAndGUID returns the archive and a GUID that is unique to the format and the machine, so that the initrd can identify
// its boot medium.
func (img *Image) buildArchiveAndGUID(format string) (slot.Archive, uuid.UUID, error) {
	archive, err := img.BuildArchive()
	if err != nil {
		return nil, uuid.Nil, err
	}
	content, err := extent.Concat(extent.FromBytes([]byte(format)),
		archive.Get(slot.FileManifest), archive.Get(slot.FileSpec), archive.Get(slot.FileConfig)).ReadAll()
	return archive, uuid.NewSHA1(uuid.Nil, content), err
}
