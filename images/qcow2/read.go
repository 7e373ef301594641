package qcow2

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/kubekiln/kubekiln/images/extent"
)

const (
	maxSize = 1 << 61
	// featureDirty only indicates that the reference counts, which reading does not use, may be stale.
	featureDirty = 1
)

var errUnsupported = errors.New("qcow2 with compression, encryption, a backing file or another extension cannot be read: " +
	"flatten it with `qemu-img convert -O qcow2`")

// Open returns the disk inside a qcow2 file. It reads tables on demand.
func Open(file io.ReaderAt) (*io.SectionReader, error) {
	r := reader{file: file}
	if err := binary.Read(io.NewSectionReader(file, 0, clusterSize), binary.BigEndian, &r.header); err != nil {
		return nil, fmt.Errorf("read the qcow2 header: %w", err)
	}
	switch {
	case string(r.Magic[:]) != Magic || r.ClusterBits < 9 || r.ClusterBits > 21 || r.Size > maxSize || r.L1Offset > maxSize:
		return nil, errors.New("the qcow2 header is corrupt")
	case r.Version != 2 && r.Version != 3:
		return nil, fmt.Errorf("qcow2 version %d is not supported", r.Version)
	case r.BackingFileOffset != 0 || r.CryptMethod != 0 || r.Version == 3 && r.IncompatibleFeatures&^featureDirty != 0:
		return nil, errUnsupported
	}
	return io.NewSectionReader(r, 0, int64(r.Size)), nil
}

type reader struct {
	file io.ReaderAt
	header
}

func (r reader) ReadAt(p []byte, offset int64) (n int, err error) {
	for size := int64(1) << r.ClusterBits; n < len(p); {
		position := offset + int64(n)
		chunk := p[n:][:min(int64(len(p)-n), size-position%size)]
		start, err := r.locateCluster(position / size)
		if start == 0 {
			clear(chunk)
		} else {
			err = r.readFull(chunk, start+position%size)
		}
		if err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}

// locateCluster returns the file offset of a disk cluster, or 0 if the cluster is all zeros.
func (r reader) locateCluster(cluster int64) (int64, error) {
	perTable := int64(1) << (r.ClusterBits - 3)
	if cluster/perTable >= int64(r.L1Size) {
		return 0, errors.New("the qcow2 level 1 table is too short for the disk")
	}
	table, err := r.readEntry(int64(r.L1Offset), cluster/perTable)
	if err != nil || table&entryOffset == 0 {
		return 0, err
	}
	entry, err := r.readEntry(int64(table&entryOffset), cluster%perTable)
	switch {
	case err != nil:
		return 0, err
	case entry&entryCompressed != 0:
		return 0, errUnsupported
	case entry&entryZero != 0:
		return 0, nil
	}
	return int64(entry & entryOffset), nil
}

func (r reader) readEntry(table, index int64) (uint64, error) {
	var raw [8]byte
	err := r.readFull(raw[:], table+index*8)
	return binary.BigEndian.Uint64(raw[:]), err
}

func (r reader) readFull(p []byte, offset int64) error {
	if _, err := extent.FromSection(r.file, offset, int64(len(p))).ReadAt(p, 0); err != nil {
		return fmt.Errorf("read the qcow2 file at byte %d: %w", offset, err)
	}
	return nil
}
