package layout

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"unicode/utf16"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/images/extent"
)

// Table is a GUID partition table. Sizes and offsets are in bytes.
type Table struct {
	GUID       uuid.UUID
	SectorSize int64
	DiskSize   int64
	// BootSector is the first 512 bytes. Encode adds the protective entry and the signature.
	BootSector [512]byte
	Partitions []Partition
}

// Partition is one entry of a Table.
type Partition struct {
	Name        string
	Type, GUID  uuid.UUID
	Start, Size int64
	Attributes  uint64
}

// gptHeader and gptEntry are as in chapter 5 of the UEFI specification.
type gptHeader struct {
	Signature                         [8]byte
	Revision, Size, CRC, _            uint32
	Self, Other                       int64
	FirstUsable, LastUsable           int64
	GUID                              uuid.UUID
	Entries                           int64
	EntryCount, EntrySize, EntriesCRC uint32
}

type gptEntry struct {
	Type, GUID  uuid.UUID
	First, Last int64
	Attributes  uint64
	Name        [36]uint16
}

const (
	entryCount  = 128
	entrySize   = 128
	entriesSize = entryCount * entrySize
	headerSize  = 92
)

var signature = [8]byte([]byte("EFI PART"))

// ErrNoTable indicates that a disk has no valid GUID partition table.
var ErrNoTable = errors.New("no partition table")

// Encode returns the sectors at the start of the disk, and those at its end.
func (t *Table) Encode() (head, tail extent.Map) {
	var entries [entryCount]gptEntry
	for i, p := range t.Partitions {
		entries[i] = gptEntry{Type: swapGUIDEndianness(p.Type), GUID: swapGUIDEndianness(p.GUID), First: p.Start / t.SectorSize,
			Last: (p.Start+p.Size)/t.SectorSize - 1, Attributes: p.Attributes}
		copy(entries[i].Name[:], utf16.Encode([]rune(p.Name)))
	}
	entryArray := marshalStruct(entries)
	last, entrySectors := t.DiskSize/t.SectorSize-1, entriesSize/t.SectorSize
	header := func(self, other, entriesLBA int64) extent.Map {
		h := gptHeader{Signature: signature, Revision: 0x10000, Size: headerSize, Self: self, Other: other,
			FirstUsable: 2 + entrySectors, LastUsable: last - entrySectors - 1, GUID: swapGUIDEndianness(t.GUID),
			Entries: entriesLBA, EntryCount: entryCount, EntrySize: entrySize, EntriesCRC: crc32.ChecksumIEEE(entryArray)}
		h.CRC = crc32.ChecksumIEEE(marshalStruct(h))
		return extent.FromBytes(marshalStruct(h)).Padded(t.SectorSize)
	}

	boot := t.BootSector
	copy(boot[446:], []byte{0, 0, 2, 0, 0xee, 0xff, 0xff, 0xff, 1, 0, 0, 0})
	binary.LittleEndian.PutUint32(boot[458:], uint32(min(last, math.MaxUint32)))
	copy(boot[510:], []byte{0x55, 0xaa})
	return extent.Concat(extent.FromBytes(boot[:]).Padded(t.SectorSize), header(1, last, 2), extent.FromBytes(entryArray)),
		extent.Concat(extent.FromBytes(entryArray), header(last, 1, last-entrySectors))
}

// ReadTable reads a disk's table, from the backup if the primary copy is corrupt.
// DiskSize is the size that the table was created for.
func ReadTable(disk extent.Map) (*Table, error) {
	for _, sectorSize := range []int64{512, 4096} {
		for _, sector := range []int64{1, disk.Size/sectorSize - 1} {
			if t, err := readTableCopy(disk, sectorSize, sector); !errors.Is(err, ErrNoTable) {
				return t, err
			}
		}
	}
	return nil, ErrNoTable
}

func readTableCopy(disk extent.Map, sectorSize, sector int64) (*Table, error) {
	sectors := disk.Size / sectorSize
	if sector < 1 || sector >= sectors {
		return nil, ErrNoTable
	}
	var h gptHeader
	if err := binary.Read(disk.Slice(sector*sectorSize, headerSize).Reader(), binary.LittleEndian, &h); err != nil {
		return nil, err
	}
	crc := h.CRC
	h.CRC = 0
	if h.Signature != signature || crc != crc32.ChecksumIEEE(marshalStruct(h)) || h.Entries < 0 || h.Entries >= sectors {
		return nil, ErrNoTable
	}
	entryArray, err := disk.Slice(h.Entries*sectorSize, entriesSize).ReadAll()
	if err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(entryArray) != h.EntriesCRC {
		return nil, ErrNoTable
	}
	t := &Table{GUID: swapGUIDEndianness(h.GUID), SectorSize: sectorSize, DiskSize: (max(h.Self, h.Other) + 1) * sectorSize}
	if _, err := disk.ReadAt(t.BootSector[:], 0); err != nil {
		return nil, err
	}
	var entries [entryCount]gptEntry
	if err := binary.Read(bytes.NewReader(entryArray), binary.LittleEndian, &entries); err != nil {
		return nil, err
	}
	for _, e := range entries {
		if e.Type == uuid.Nil {
			continue
		}
		if e.First < 0 || e.Last < e.First || e.Last >= math.MaxInt64/sectorSize {
			return nil, ErrNoTable
		}
		name := e.Name[:]
		if end := slices.Index(name, 0); end >= 0 {
			name = name[:end]
		}
		t.Partitions = append(t.Partitions, Partition{Name: string(utf16.Decode(name)), Type: swapGUIDEndianness(e.Type), GUID: swapGUIDEndianness(e.GUID),
			Start: e.First * sectorSize, Size: (e.Last - e.First + 1) * sectorSize, Attributes: e.Attributes})
	}
	return t, nil
}

// swapGUIDEndianness converts a GUID to or from the on-disk form, whose first three fields are little-endian.
func swapGUIDEndianness(id uuid.UUID) uuid.UUID {
	slices.Reverse(id[0:4])
	slices.Reverse(id[4:6])
	slices.Reverse(id[6:8])
	return id
}

func marshalStruct[T gptHeader | [entryCount]gptEntry](value T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, value) // Both types have a fixed size.
	return data
}
