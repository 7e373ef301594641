package extent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
)

// chunkSize is the number of bytes that are copied or hashed between checks for context cancellation.
const chunkSize = 8 << 20

// WriteSparse writes the map to the empty file f, and leaves the holes unallocated.
func (m Map) WriteSparse(ctx context.Context, f *os.File) error {
	if err := f.Truncate(m.Size); err != nil {
		return err
	}
	for _, e := range m.Extents {
		for copied := int64(0); copied < e.Length; copied += chunkSize {
			if err := ctx.Err(); err != nil {
				return err
			}
			chunk := Extent{e.Offset + copied, min(chunkSize, e.Length-copied), e.Source, e.SourceOffset + copied}
			if err := copyExtent(f, chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

// WriteFile writes the map to a sparse file at path. The caller syncs the file, and removes it after an error.
func (m Map) WriteFile(ctx context.Context, path string, mode fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := m.WriteSparse(ctx, f); err != nil {
		return err
	}
	return f.Close()
}

// WriteAt writes every byte of the map, including holes as zeros, to w at offset.
func (m Map) WriteAt(w io.WriterAt, offset int64) error {
	_, err := io.CopyBuffer(io.NewOffsetWriter(w, offset), m.Reader(), make([]byte, 1<<20))
	return err
}

// copyThroughMemory copies e to f through a userspace buffer. It is the fallback for an in-kernel copy.
func copyThroughMemory(f *os.File, e Extent) error {
	return FromSection(e.Source, e.SourceOffset, e.Length).WriteAt(f, e.Offset)
}

// SHA256 returns the hash of the map's bytes in hex.
func (m Map) SHA256(ctx context.Context) (string, error) {
	hash, buffer := sha256.New(), make([]byte, 256<<10)
	for offset := int64(0); offset < m.Size; offset += chunkSize {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		if _, err := io.CopyBuffer(hash, io.NewSectionReader(m, offset, chunkSize), buffer); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
