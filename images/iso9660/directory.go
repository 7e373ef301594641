package iso9660

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/images/extent"
)

const (
	// maxNameLength ensures that a name and the other fields fit in one directory record.
	maxNameLength = 150
	maxDepth      = 8

	flagsOffset   = 25
	nameOffset    = 33
	flagDirectory = 2
)

// entry is a file or a directory.
type entry struct {
	path string
	// shortName is the name for readers without Rock Ridge support.
	shortName    string
	isDirectory  bool
	parent       *entry
	children     []*entry
	offset, size int64
}

// buildTree returns the directories in path table order, and the files sorted by path.
func buildTree(contents map[string]extent.Map) (directories, files []*entry, err error) {
	root := &entry{path: ".", shortName: "\x00", isDirectory: true}
	root.parent = root
	entriesByPath := map[string]*entry{".": root}
	var addEntry func(name string, isDirectory bool) *entry
	addEntry = func(name string, isDirectory bool) *entry {
		if entriesByPath[name] == nil {
			e := &entry{path: name, isDirectory: isDirectory, parent: addEntry(path.Dir(name), true)}
			e.assignShortName()
			entriesByPath[name], e.parent.children = e, append(e.parent.children, e)
		}
		if entriesByPath[name].isDirectory != isDirectory {
			err = fmt.Errorf("%q is both a file and a directory", name)
		} else if len(path.Base(name)) > maxNameLength {
			err = fmt.Errorf("%q has a name longer than %d bytes", name, maxNameLength)
		}
		return entriesByPath[name]
	}
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		if !fs.ValidPath(name) || strings.Count(name, "/") >= maxDepth {
			return nil, nil, fmt.Errorf("%q is not a relative path of at most %d levels", name, maxDepth)
		}
		file := addEntry(name, false)
		file.size, files = contents[name].Size, append(files, file)
	}
	directories = []*entry{root}
	for i := 0; i < len(directories); i++ {
		// The separators of a name sort before every other character.
		key := strings.NewReplacer(".", " ", ";", " ").Replace
		slices.SortFunc(directories[i].children, func(a, b *entry) int { return cmp.Compare(key(a.shortName), key(b.shortName)) })
		for _, child := range directories[i].children {
			if child.isDirectory {
				directories = append(directories, child)
			}
		}
	}
	return directories, files, err
}

// assignShortName assigns the entry a name in the ISO 9660 character set that is unique among its siblings.
func (e *entry) assignShortName() {
	sanitize := func(s string, limit int) string {
		s = strings.Map(func(r rune) rune {
			if r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
				return r
			}
			return '_'
		}, strings.ToUpper(s))
		return s[:min(len(s), limit)]
	}
	stem, suffix := path.Base(e.path), ""
	if !e.isDirectory {
		extension := path.Ext(stem)
		stem, suffix = strings.TrimSuffix(stem, extension), "."+sanitize(strings.TrimPrefix(extension, "."), 3)+";1"
	}
	e.shortName = sanitize(stem, 20) + suffix
	for n := 1; slices.ContainsFunc(e.parent.children, func(other *entry) bool { return other.shortName == e.shortName }); n++ {
		e.shortName = fmt.Sprintf("%s%d%s", sanitize(stem, 20), n, suffix)
	}
}

// encodeDirectory returns a directory's records, padded so that none crosses a sector boundary.
func (e *entry) encodeDirectory() []byte {
	selfFields := e.encodeAttributes()
	if e.parent == e {
		const id, text = "RRIP_1991A", "ROCK RIDGE"
		selfFields = slices.Concat(encodeSystemUseField("SP", 0xbe, 0xef, 0), selfFields,
			encodeSystemUseField("ER", append([]byte{byte(len(id)), byte(len(text)), 0, 1}, id+text...)...))
	}
	listing := append(e.encodeRecord("\x00", selfFields), e.parent.encodeRecord("\x01", e.parent.encodeAttributes())...)
	for _, child := range e.children {
		nameField := encodeSystemUseField("NM", []byte("\x00"+path.Base(child.path))...)
		record := child.encodeRecord(child.shortName, append(child.encodeAttributes(), nameField...))
		if freeBytes := SectorSize - len(listing)%SectorSize; len(record) > freeBytes {
			listing = append(listing, make([]byte, freeBytes)...)
		}
		listing = append(listing, record...)
	}
	return listing
}

// encodeRecord returns a directory record (ECMA-119, 9.1).
func (e *entry) encodeRecord(name string, fields []byte) []byte {
	epoch := []byte{70, 1, 1, 0, 0, 0, 0}
	r := slices.Concat([]byte{0, 0}, encodeBothEndian32(e.offset/SectorSize), encodeBothEndian32(e.size), epoch,
		[]byte{0, 0, 0}, encodeBothEndian16(1), []byte{byte(len(name))}, []byte(name))
	r = padToEvenLength(append(padToEvenLength(r), fields...))
	r[0] = byte(len(r))
	if e.isDirectory {
		r[flagsOffset] = flagDirectory
	}
	return r
}

// encodeAttributes returns Rock Ridge's mode, link count and owner.
func (e *entry) encodeAttributes() []byte {
	mode, links := int64(0o100400), int64(1)
	if e.isDirectory {
		mode, links = 0o40500, 2
	}
	for _, child := range e.children {
		if child.isDirectory {
			links++
		}
	}
	return encodeSystemUseField("PX",
		slices.Concat(encodeBothEndian32(mode), encodeBothEndian32(links), encodeBothEndian32(0), encodeBothEndian32(0))...)
}

// encodeSystemUseField returns an entry of a record's system use area.
func encodeSystemUseField(signature string, data ...byte) []byte {
	return slices.Concat([]byte(signature), []byte{byte(4 + len(data)), 1}, data)
}

// encodePathTable encodes the path table of directories (ECMA-119, 9.4).
func encodePathTable(directories []*entry, order binary.AppendByteOrder) (table []byte) {
	for _, d := range directories {
		table = order.AppendUint32(append(table, byte(len(d.shortName)), 0), uint32(d.offset/SectorSize))
		table = padToEvenLength(append(order.AppendUint16(table, uint16(slices.Index(directories, d.parent)+1)), d.shortName...))
	}
	return table
}

func padToEvenLength(b []byte) []byte { return append(b, make([]byte, len(b)%2)...) }
