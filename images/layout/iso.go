package layout

import (
	"encoding/binary"
	"fmt"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/iso9660"
	"github.com/kubekiln/kubekiln/images/slot"
)

// The files of an ISO. GRUB's configuration references the first two.
const (
	isoSlot   = "slot.tar"
	isoMedium = "medium.cfg"
	isoESP    = "esp.img"
	isoCore   = "core.img"
)

// BuildISO lays out an installer that boots as a CD and as a disk. Its partitions map to files of its filesystem, so the
// initrd locates the slot in the same way on both.
func BuildISO(content slot.Archive, seed uuid.UUID) (extent.Map, error) {
	archive, err := content.Encode()
	if err != nil {
		return extent.Map{}, err
	}
	t := &Table{GUID: seed, SectorSize: 512}
	volume := iso9660.Volume{Label: "KUBEKILN", Files: map[string]extent.Map{
		isoSlot:   archive,
		isoMedium: extent.FromBytes(fmt.Appendf(nil, "set guid=%s\n", t.derivePartitionGUID(PartInstaller))),
		isoESP:    content.Get(slot.FileESPISO),
	}}
	if content.Has(slot.FileISOCore) {
		volume.Files[isoCore] = content.Get(slot.FileISOCore)
		volume.Boot = append(volume.Boot, iso9660.BootEntry{Platform: iso9660.BIOS, Path: isoCore})
	}
	volume.Boot = append(volume.Boot, iso9660.BootEntry{Platform: iso9660.UEFI, Path: isoESP})
	iso, offsets, err := volume.Encode()
	if err == nil && content.Has(slot.FileISOCore) {
		if volume.Files[isoCore], err = t.installHybridBIOS(content, offsets[isoCore]); err == nil {
			iso, _, err = volume.Encode()
		}
	}
	if err != nil {
		return extent.Map{}, err
	}
	t.DiskSize = iso.Size
	t.addPartition(PartESP, typeESP, offsets[isoESP], volume.Files[isoESP].Size)
	t.addPartition(PartInstaller, typeData, offsets[isoSlot], archive.Size)
	t.insertInto(&iso)
	return iso, nil
}

// installHybridBIOS writes the boot sector and returns the El Torito boot image, which is stored at offset. That image
// is a 2048-byte CD loader followed by the same second stage as on a disk.
func (t *Table) installHybridBIOS(content slot.Archive, offset int64) (extent.Map, error) {
	const (
		kernelSector  = 0x1b0
		secondEntry   = 462
		bootInfoTable = 8
		blockList     = iso9660.SectorSize + 500
		volumeSector  = 16
	)
	core, err := t.loadBIOS(content, slot.FileISOMBR, slot.FileISOCore)
	if err != nil {
		return extent.Map{}, err
	}
	le := binary.LittleEndian
	stage := uint64(offset+iso9660.SectorSize) / 512
	le.PutUint64(t.BootSector[kernelSector:], stage)
	le.PutUint64(core[blockList:], stage+1)
	// Some BIOSes skip a USB drive without an active partition, and UEFI forbids that flag on the protective partition. So
	// an empty entry for the first sector has the flag.
	copy(t.BootSector[secondEntry:], []byte{0x80, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0})

	var sum uint32
	// The checksum covers the 32-bit words after the boot info table. The last word may be partial.
	for i := 64; i < len(core); i++ {
		sum += uint32(core[i]) << (i % 4 * 8)
	}
	for i, field := range []uint32{volumeSector, uint32(offset / iso9660.SectorSize), uint32(len(core)), sum} {
		le.PutUint32(core[bootInfoTable+4*i:], field)
	}
	return extent.FromBytes(core), nil
}
