package iso9660

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/kubekiln/kubekiln/images/extent"
)

// BootEntry is a file that firmware boots, with no disk emulation.
type BootEntry struct {
	Platform Platform
	// Path is a boot image for the BIOS, which loads its first sector, or a FAT image for UEFI.
	Path string
}

// Platform is a firmware type.
type Platform byte

// El Torito platform IDs.
const (
	BIOS Platform = 0
	UEFI Platform = 0xef
)

func encodeBootRecord(catalog int64) []byte {
	d := newDescriptor(typeBoot)
	copy(d[7:], "EL TORITO SPECIFICATION")
	binary.LittleEndian.PutUint32(d[71:], uint32(catalog/SectorSize))
	return d
}

// encodeBootCatalog returns the boot catalog: a validation entry before the first boot entry, and a section header before each
// subsequent one.
func (v Volume) encodeBootCatalog(offsets map[string]int64) (catalog []byte, err error) {
	const validation, section, lastSection, bootable = 1, 0x90, 0x91, 0x88
	le := binary.LittleEndian
	for i, b := range v.Boot {
		offset, ok := offsets[b.Path]
		if !ok {
			return nil, fmt.Errorf("boot image %s is missing from the ISO", b.Path)
		}
		head, entry := [32]byte{section, byte(b.Platform), 1}, [32]byte{bootable}
		if i == 0 {
			head = [32]byte{0: validation, 1: byte(b.Platform), 30: 0x55, 31: 0xaa}
			le.PutUint16(head[28:], -(le.Uint16(head[:]) + le.Uint16(head[30:])))
		} else if i == len(v.Boot)-1 {
			head[0] = lastSection
		}
		// count is in 512-byte sectors. For UEFI, 0 means that the image extends to the end of the disc.
		count := extent.RoundUp(v.Files[b.Path].Size, 512) / 512
		if b.Platform == BIOS {
			count = SectorSize / 512
		} else if count > math.MaxUint16 {
			count = 0
		}
		le.PutUint16(entry[6:], uint16(count))
		le.PutUint32(entry[8:], uint32(offset/SectorSize))
		catalog = append(append(catalog, head[:]...), entry[:]...)
	}
	return catalog, nil
}
