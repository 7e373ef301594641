// Package qcow2 writes and reads the basic subset of QEMU's disk format: one file, with no
// compression, encryption, snapshots or backing file.
package qcow2

import (
	"encoding/binary"

	"github.com/kubekiln/kubekiln/images/extent"
)

// Magic starts every qcow2 file.
const Magic = "QFI\xfb"

const (
	clusterBits = 16
	clusterSize = 1 << clusterBits
	// entriesPerTable is the number of offsets per cluster, and countsPerBlock the number of reference counts.
	entriesPerTable = clusterSize / 8
	countsPerBlock  = clusterSize / 2

	// The bits of an entry in a level 1 or level 2 table.
	entryExclusive  = 1 << 63
	entryCompressed = 1 << 62
	entryOffset     = 1<<56 - 1<<9
	entryZero       = 1
)

// header is the qcow2 version 3 header.
type header struct {
	Magic                 [4]byte
	Version               uint32
	BackingFileOffset     uint64
	BackingFileSize       uint32
	ClusterBits           uint32
	Size                  uint64
	CryptMethod           uint32
	L1Size                uint32
	L1Offset              uint64
	RefcountTableOffset   uint64
	RefcountTableClusters uint32
	Snapshots             uint32
	SnapshotsOffset       uint64
	IncompatibleFeatures  uint64
	CompatibleFeatures    uint64
	AutoclearFeatures     uint64
	RefcountOrder         uint32
	HeaderLength          uint32
}

// clusterRange is a range of the disk's clusters.
type clusterRange struct{ first, end int64 }

// Encode returns the qcow2 file of disk without reading it. The file consists of new tables followed by the extents of
// disk, and holes use no space. The size is rounded up to a multiple of the sector size.
func Encode(disk extent.Map) extent.Map {
	ranges := findUsedClusters(disk)
	var dataClusters, l2Tables int64
	lastTable := int64(-1)
	for _, r := range ranges {
		dataClusters += r.end - r.first
		last := (r.end - 1) / entriesPerTable
		l2Tables += last - max(lastTable, r.first/entriesPerTable-1)
		lastTable = last
	}
	l1Size := divideRoundUp(divideRoundUp(disk.Size, clusterSize), entriesPerTable)

	// Offsets are in clusters. The refcount blocks must also count themselves, so the loop iterates to a fixed point.
	const l1 = 1
	refcountTable := l1 + max(1, divideRoundUp(l1Size, entriesPerTable))
	var blocks, firstBlock, l2, data, total int64
	for total == 0 || blocks*countsPerBlock < total {
		blocks = max(1, divideRoundUp(total, countsPerBlock))
		firstBlock = refcountTable + divideRoundUp(blocks, entriesPerTable)
		l2 = firstBlock + blocks
		data = l2 + l2Tables
		total = data + dataClusters
	}

	tables := make([]byte, data*clusterSize)
	entry := func(table, index int64) []byte { return tables[table*clusterSize+index*8:] }
	_, _ = binary.Encode(tables, binary.BigEndian, header{ // The header always fits in a cluster.
		Magic: [4]byte([]byte(Magic)), Version: 3, ClusterBits: clusterBits, Size: uint64(extent.RoundUp(disk.Size, 512)),
		L1Size: uint32(l1Size), L1Offset: l1 * clusterSize,
		RefcountTableOffset: uint64(refcountTable * clusterSize), RefcountTableClusters: uint32(firstBlock - refcountTable),
		RefcountOrder: 4, HeaderLength: uint32(binary.Size(header{})),
	})
	for i := range blocks {
		binary.BigEndian.PutUint64(entry(refcountTable, i), uint64((firstBlock+i)*clusterSize))
	}
	for i := range total {
		binary.BigEndian.PutUint16(tables[firstBlock*clusterSize+i*2:], 1)
	}
	parts := []extent.Map{extent.FromBytes(tables)}
	table := l2 - 1
	for _, r := range ranges {
		parts = append(parts, disk.Slice(r.first*clusterSize, (r.end-r.first)*clusterSize))
		for cluster := r.first; cluster < r.end; cluster++ {
			if l1Entry := entry(l1, cluster/entriesPerTable); binary.BigEndian.Uint64(l1Entry) == 0 {
				table++
				binary.BigEndian.PutUint64(l1Entry, uint64(table*clusterSize)|entryExclusive)
			}
			binary.BigEndian.PutUint64(entry(table, cluster%entriesPerTable), uint64(data*clusterSize)|entryExclusive)
			data++
		}
	}
	return extent.Concat(parts...)
}

// findUsedClusters returns, in order and merged, the clusters that the disk's extents overlap.
func findUsedClusters(disk extent.Map) []clusterRange {
	var ranges []clusterRange
	for _, e := range disk.Extents {
		r := clusterRange{e.Offset / clusterSize, divideRoundUp(e.End(), clusterSize)}
		if last := len(ranges) - 1; last >= 0 && r.first <= ranges[last].end {
			ranges[last].end = r.end
		} else {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

func divideRoundUp(n, unit int64) int64 { return extent.RoundUp(n, unit) / unit }
