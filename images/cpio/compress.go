package cpio

import (
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
)

// WriteCompressed writes an archive of entries to path, compressed with zstd, which Linux decompresses fastest for its size.
func WriteCompressed(path string, entries ...Entry) error {
	archive, err := EncodeArchive(entries...)
	if err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer f.Close()
	z, err := zstd.NewWriter(f, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	if _, err := io.Copy(z, archive.Reader()); err != nil {
		return err
	}
	if err := z.Close(); err != nil {
		return err
	}
	return f.Close()
}
