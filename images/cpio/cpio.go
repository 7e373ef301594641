// Package cpio writes the "newc" archives that Linux unpacks as its initramfs. It supports directories and regular
// files owned by root, without timestamps.
package cpio

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strconv"

	"github.com/kubekiln/kubekiln/images/extent"
)

// Entry is a file, or a directory if Mode.IsDir is true. A directory must precede its contents.
type Entry struct {
	Name    string
	Mode    fs.FileMode
	Content extent.Map
}

const magic = "070701"

// The file types of the mode field.
const (
	typeDir  = 0o040000
	typeFile = 0o100000
)

// EncodeArchive returns an archive of the entries. Archives can be concatenated.
func EncodeArchive(entries ...Entry) (extent.Map, error) {
	var parts []extent.Map
	for i, e := range entries {
		if e.Content.Size > math.MaxUint32 {
			return extent.Map{}, fmt.Errorf("%s has %d MiB, and a file in an initrd must be under 4 GiB", e.Name, e.Content.Size>>20)
		}
		fileType := fs.FileMode(typeFile)
		if e.Mode.IsDir() {
			fileType = typeDir
		}
		parts = append(parts, encodeHeader(i+1, uint32(fileType|e.Mode.Perm()), e.Name, e.Content.Size), e.Content.Padded(4))
	}
	return extent.Concat(append(parts, encodeHeader(0, 0, "TRAILER!!!", 0))...), nil
}

func encodeHeader(inode int, mode uint32, name string, size int64) extent.Map {
	h := []byte(magic)
	// Inode, mode, owner, group, link count, mtime, size, two device numbers, name length, checksum.
	for _, field := range []int64{int64(inode), int64(mode), 0, 0, 1, 0, size, 0, 0, 0, 0, int64(len(name) + 1), 0} {
		h = fmt.Appendf(h, "%08X", field)
	}
	return extent.FromBytes(append(h, name+"\x00"...)).Padded(4)
}

// ReadFirstEntry returns the content of an archive's first entry.
func ReadFirstEntry(archive extent.Map) (extent.Map, error) {
	const headerSize, sizeField, nameField = 110, 54, 94
	h, err := archive.Slice(0, headerSize).ReadAll()
	if err != nil {
		return extent.Map{}, err
	}
	size, err1 := strconv.ParseUint(string(h[sizeField:][:8]), 16, 32)
	name, err2 := strconv.ParseUint(string(h[nameField:][:8]), 16, 32)
	start := extent.RoundUp(headerSize+int64(name), 4)
	if string(h[:len(magic)]) != magic || err1 != nil || err2 != nil || start+int64(size) > archive.Size {
		return extent.Map{}, errors.New("invalid or truncated cpio archive")
	}
	return archive.Slice(start, int64(size)), nil
}
