package iso9660

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/kubekiln/kubekiln/images/extent"
)

// maxDirectoryBytes limits the total size of the directories that Read parses, so that it terminates on a directory cycle.
const maxDirectoryBytes = 1 << 20

var errCorruptDirectory = errors.New("the ISO's directory is corrupt")

// Read returns the label and the files of a filesystem, without reading the files.
func Read(m extent.Map) (Volume, error) {
	d, err := m.Slice(firstDescriptor*SectorSize, SectorSize).ReadAll()
	if err != nil {
		return Volume{}, fmt.Errorf("read the ISO: %w", err)
	}
	if d[0] != typePrimary || string(d[1:6]) != standardIdentifier {
		return Volume{}, errors.New("not an ISO 9660 filesystem")
	}
	r := reader{m: m, files: map[string]extent.Map{}}
	if err := r.visitRecord(d[rootOffset:], ".", 0); err != nil {
		return Volume{}, err
	}
	return Volume{Label: strings.TrimSpace(string(d[labelOffset:][:labelLength])), Files: r.files}, nil
}

type reader struct {
	m              extent.Map
	files          map[string]extent.Map
	directoryBytes int64
}

func (r *reader) visitRecord(record []byte, name string, depth int) error {
	offset, size := int64(binary.LittleEndian.Uint32(record[2:]))*SectorSize, int64(binary.LittleEndian.Uint32(record[10:]))
	if size > 0 && offset+size > r.m.Size {
		return fmt.Errorf("the ISO is truncated in %q", name)
	}
	if record[flagsOffset]&flagDirectory == 0 {
		r.files[name] = r.m.Slice(offset, size)
		return nil
	}
	if r.directoryBytes += size; r.directoryBytes > maxDirectoryBytes || depth >= maxDepth {
		return errors.New("the ISO has more files or deeper directories than any that kubekiln writes")
	}
	listing, err := r.m.Slice(offset, size).ReadAll()
	if err != nil {
		return fmt.Errorf("read the ISO: %w", err)
	}
	for position, count := 0, 0; position < len(listing); {
		length := int(listing[position])
		if length == 0 {
			position += SectorSize - position%SectorSize
			continue
		}
		if length <= nameOffset || position+length > len(listing) || nameOffset+int(listing[position+nameOffset-1]) > length {
			return errCorruptDirectory
		}
		child := listing[position : position+length]
		// The first two records are the directory itself and its parent.
		if position, count = position+length, count+1; count > 2 {
			if err := r.visitRecord(child, path.Join(name, parseRecordName(child)), depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// parseRecordName returns the Rock Ridge name, or the short name if there is none.
func parseRecordName(record []byte) string {
	end := nameOffset + int(record[nameOffset-1])
	for fields := record[min(end+end%2, len(record)):]; len(fields) > 4 && fields[2] > 4 && int(fields[2]) <= len(fields); fields = fields[fields[2]:] {
		if string(fields[:2]) == "NM" {
			return string(fields[5:fields[2]])
		}
	}
	return string(record[nameOffset:end])
}
