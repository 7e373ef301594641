// Package iso9660 writes and reads CD filesystems: ISO 9660 (ECMA-119) with Rock Ridge names and
// El Torito boot entries. Files are owned by root and readable only by root, and all timestamps are constant.
package iso9660

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/kubekiln/kubekiln/images/extent"
)

// SectorSize is the size of a CD's blocks.
const SectorSize = 2048

const (
	// The sectors before the first volume descriptor are reserved for a partition table.
	firstDescriptor = 16
	// fileAlignment is compatible with loop devices, and lets filesystems share blocks with the source.
	fileAlignment = 4096
	// trailerSize is the size of the padding after the last file, which drivers with read-ahead expect.
	trailerSize = 300 << 10

	standardIdentifier = "CD001"
	typeBoot           = 0
	typePrimary        = 1
	typeEnd            = 255
	labelOffset        = 40
	labelLength        = 32
	rootOffset         = 156
)

// Volume describes a filesystem.
type Volume struct {
	Label string
	// Files maps each path, such as boot/grub/grub.cfg, to the file's content.
	Files map[string]extent.Map
	// Boot lists the images that firmware can boot. The first entry is the default.
	Boot []BootEntry
}

// Encode returns the filesystem, and the offset of each file in it. Offsets depend only on the
// files' paths and sizes, so a boot image that must contain its offset can be patched and encoded again.
func (v Volume) Encode() (extent.Map, map[string]int64, error) {
	directories, files, err := buildTree(v.Files)
	if err != nil {
		return extent.Map{}, nil, fmt.Errorf("lay out the ISO: %w", err)
	}
	next := int64(firstDescriptor+3) * SectorSize
	reserve := func(size, alignment int64) int64 {
		offset := extent.RoundUp(next, alignment)
		next = offset + size
		return offset
	}
	tableSize := int64(len(encodePathTable(directories, binary.LittleEndian)))
	catalog, littleEndianTable, bigEndianTable := reserve(SectorSize, SectorSize), reserve(tableSize, SectorSize), reserve(tableSize, SectorSize)
	for _, d := range directories {
		d.size = extent.RoundUp(int64(len(d.encodeDirectory())), SectorSize)
		d.offset = reserve(d.size, SectorSize)
	}
	var m extent.Map
	offsets := map[string]int64{}
	for _, f := range files {
		if f.size > math.MaxUint32 {
			return extent.Map{}, nil, fmt.Errorf("%s has %d MiB, and a file on an ISO must be under 4 GiB", f.path, f.size>>20)
		}
		f.offset = reserve(f.size, fileAlignment)
		offsets[f.path] = f.offset
		m.InsertAt(f.offset, v.Files[f.path])
	}
	m.Size = extent.RoundUp(next, fileAlignment) + trailerSize

	for _, d := range directories {
		m.InsertAt(d.offset, extent.FromBytes(d.encodeDirectory()))
	}
	m.InsertAt(littleEndianTable, extent.FromBytes(encodePathTable(directories, binary.LittleEndian)))
	m.InsertAt(bigEndianTable, extent.FromBytes(encodePathTable(directories, binary.BigEndian)))
	descriptors := v.encodePrimaryDescriptor(m.Size, tableSize, littleEndianTable, bigEndianTable, directories[0])
	if len(v.Boot) > 0 {
		entries, err := v.encodeBootCatalog(offsets)
		if err != nil {
			return extent.Map{}, nil, err
		}
		m.InsertAt(catalog, extent.FromBytes(entries))
		descriptors = append(descriptors, encodeBootRecord(catalog)...)
	}
	m.InsertAt(firstDescriptor*SectorSize, extent.FromBytes(append(descriptors, newDescriptor(typeEnd)...)))
	return m, offsets, nil
}

func newDescriptor(kind byte) []byte {
	d := make([]byte, SectorSize)
	copy(d, string([]byte{kind})+standardIdentifier+"\x01")
	return d
}

// encodePrimaryDescriptor returns the primary volume descriptor (ECMA-119, 8.4).
func (v Volume) encodePrimaryDescriptor(size, tableSize, littleEndianTable, bigEndianTable int64, root *entry) []byte {
	d := newDescriptor(typePrimary)
	copy(d[8:], fmt.Sprintf("%32s%-32.32s", "", v.Label))
	copy(d[80:], encodeBothEndian32(size/SectorSize))
	copy(d[120:], slices.Concat(encodeBothEndian16(1), encodeBothEndian16(1), encodeBothEndian16(SectorSize), encodeBothEndian32(tableSize)))
	binary.LittleEndian.PutUint32(d[140:], uint32(littleEndianTable/SectorSize))
	binary.BigEndian.PutUint32(d[148:], uint32(bigEndianTable/SectorSize))
	copy(d[rootOffset:], root.encodeRecord("\x00", nil))
	const epoch, unspecified = "1970010100000000\x00", "0000000000000000\x00"
	copy(d[190:], fmt.Sprintf("%623s", "")+epoch+epoch+unspecified+unspecified+"\x01")
	return d
}

// encodeBothEndian16 and encodeBothEndian32 encode n in both byte orders, as the format requires.
func encodeBothEndian16(n uint16) []byte {
	return binary.BigEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, n), n)
}

func encodeBothEndian32(n int64) []byte {
	return binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(n)), uint32(n))
}
