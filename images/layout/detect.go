package layout

import (
	"bytes"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
)

// The partition offsets that BuildDisk can produce, for locating partitions without a partition table.
const (
	slotAOffset = 2*MiB + espSize
	// maxProbedSlotSize is twice the largest member that a slot's archive can store.
	maxProbedSlotSize = 16 << 30
)

// IsNodeDisk reports whether the table has any partition that only a node's disk has.
func (t *Table) IsNodeDisk() bool {
	return slices.ContainsFunc([]string{PartBIOS, PartSlotA, PartSlotB, PartData}, func(name string) bool { return t.FindPartition(name) != nil })
}

// FindDataFilesystems returns the offset of each formatted data partition, without using the partition table.
func FindDataFilesystems(disk extent.Map) ([]int64, error) {
	// See struct ext4_super_block in Linux.
	const superblockOffset, superblockSize, magicOffset, labelOffset = 1024, 1024, 0x38, 0x78
	var offsets []int64
	for slotSize := int64(minSlotSize); slotSize <= maxProbedSlotSize; slotSize += slotSizeUnit {
		offset := slotAOffset + 2*slotSize
		superblock, err := disk.Slice(offset+superblockOffset, superblockSize).ReadAll()
		if err != nil {
			return nil, err
		}
		if bytes.HasPrefix(superblock[magicOffset:], []byte{0x53, 0xef}) && bytes.HasPrefix(superblock[labelOffset:], []byte(PartData+"\x00")) {
			offsets = append(offsets, offset)
		}
	}
	return offsets, nil
}

// HasNodeSignature reports whether a disk without a valid partition table has the GPT entry of a data
// partition at either end, or the start of an archive where slot a begins.
func HasNodeSignature(disk extent.Map) (bool, error) {
	const tableSize = 32 << 10
	ends, err := extent.Concat(disk.Slice(0, tableSize), disk.Slice(disk.Size-tableSize, tableSize)).ReadAll()
	if err != nil {
		return false, err
	}
	if utf16Name := strings.Join(strings.Split(PartData, ""), "\x00"); bytes.Contains(ends, []byte(utf16Name)) {
		return true, nil
	}
	return slot.HasSignature(disk.Slice(slotAOffset, MiB))
}
