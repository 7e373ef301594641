// Package extent describes a file as byte ranges of other files with holes between them, so that an image can be laid
// out, read and hashed without being copied.
package extent

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
)

// Extent is a byte range that is read from Source.
type Extent struct {
	// Offset is the start of the range in the map.
	Offset int64
	Length int64

	Source       io.ReaderAt
	SourceOffset int64
}

// End returns the offset of the first byte after the extent.
func (e Extent) End() int64 { return e.Offset + e.Length }

// Map is the content of a file. Its extents are sorted and do not overlap, and every other byte is zero.
type Map struct {
	Size    int64
	Extents []Extent
}

// FromSection returns length bytes of source, starting at offset.
func FromSection(source io.ReaderAt, offset, length int64) Map {
	if length == 0 {
		return Map{}
	}
	return Map{Size: length, Extents: []Extent{{Length: length, Source: source, SourceOffset: offset}}}
}

// FromBytes returns a map that contains data.
func FromBytes(data []byte) Map { return FromSection(bytes.NewReader(data), 0, int64(len(data))) }

// Concat returns the concatenation of parts.
func Concat(parts ...Map) Map {
	var m Map
	for _, part := range parts {
		m.InsertAt(m.Size, part)
	}
	return m
}

// InsertAt inserts part at offset and extends the map if necessary. The target range must contain only holes.
func (m *Map) InsertAt(offset int64, part Map) {
	extents := slices.Clone(m.Extents)
	for _, e := range part.Extents {
		e.Offset += offset
		extents = append(extents, e)
	}
	slices.SortFunc(extents, func(a, b Extent) int { return cmp.Compare(a.Offset, b.Offset) })
	m.Extents, m.Size = extents, max(m.Size, offset+part.Size)
}

// Slice returns length bytes of the map, starting at offset.
func (m Map) Slice(offset, length int64) Map {
	part := Map{Size: length}
	for _, e := range m.Extents {
		if from, to := max(e.Offset, offset), min(e.End(), offset+length); from < to {
			part.Extents = append(part.Extents, Extent{from - offset, to - from, e.Source, e.SourceOffset + from - e.Offset})
		}
	}
	return part
}

// Padded returns the map zero-padded to a multiple of unit.
func (m Map) Padded(unit int64) Map {
	m.Size = RoundUp(m.Size, unit)
	return m
}

// RoundUp returns the smallest multiple of unit that is at least n.
func RoundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// ReadAt implements io.ReaderAt. It is safe for concurrent use.
func (m Map) ReadAt(p []byte, offset int64) (int, error) {
	n := max(0, min(int64(len(p)), m.Size-offset))
	filled := int64(0)
	for _, e := range m.Slice(offset, n).Extents {
		clear(p[filled:e.Offset])
		if _, err := io.ReadFull(io.NewSectionReader(e.Source, e.SourceOffset, e.Length), p[e.Offset:e.End()]); err != nil {
			return int(e.Offset), toUnexpectedEOF(err)
		}
		filled = e.End()
	}
	clear(p[filled:n])
	if n < int64(len(p)) {
		return int(n), io.EOF
	}
	return int(n), nil
}

// toUnexpectedEOF converts io.EOF to io.ErrUnexpectedEOF, so that a truncated source is not mistaken for the end of the map.
func toUnexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Reader returns a reader of the entire map.
func (m Map) Reader() *io.SectionReader { return io.NewSectionReader(m, 0, m.Size) }

// ReadAll returns the map's bytes.
func (m Map) ReadAll() ([]byte, error) {
	data := make([]byte, m.Size)
	_, err := m.ReadAt(data, 0)
	return data, err
}

// FromFile returns a map of an entire file or a block device.
func FromFile(f *os.File) (Map, error) {
	size, err := f.Seek(0, io.SeekEnd)
	return FromSection(f, 0, size), err
}
