package iso9660

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestFilesRoundTrip(t *testing.T) {
	paths := rapid.StringMatching(`([aA]/|b-c/|long-long-long-long-long-[12]/){0,4}f[a-cA-Cé._ -]{0,60}`)
	rapid.Check(t, func(t *rapid.T) {
		expected := rapid.MapOfN(paths, rapid.SliceOf(rapid.Byte()), 0, 60).Draw(t, "files")
		v := Volume{Label: "cidata", Files: map[string]extent.Map{}}
		for name, data := range expected {
			v.Files[name] = extent.FromBytes(data)
		}
		m, offsets, err := v.Encode()
		testutil.NoError(t, err)
		actual, err := Read(m)
		if err != nil || actual.Label != v.Label || len(actual.Files) != len(expected) {
			t.Fatalf("got label %q, %d files and error %v, expected %q and %d files", actual.Label, len(actual.Files), err, v.Label, len(expected))
		}
		for name, data := range expected {
			read, _ := actual.Files[name].ReadAll()
			atOffset, _ := m.Slice(offsets[name], int64(len(data))).ReadAll()
			if !bytes.Equal(read, data) || !bytes.Equal(atOffset, data) {
				t.Fatalf("%s reads as %q, and the data at its offset is %q; expected %q", name, read, atOffset, data)
			}
		}
	})
}

func TestEncodeRejectsUnsupportedFiles(t *testing.T) {
	for expected, files := range map[string]map[string]extent.Map{
		"both a file and a directory": {"a": {}, "a/b": {}},
		"not a relative path":         {"../a": {}},
		"longer than 150 bytes":       {strings.Repeat("a", 151) + "/b": {}},
		"under 4 GiB":                 {"a": {Size: 4 << 30}},
	} {
		if _, _, err := (Volume{Files: files}).Encode(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}

func FuzzRead(f *testing.F) {
	const root = (firstDescriptor + 6) * SectorSize
	m, _, _ := Volume{Files: map[string]extent.Map{"a/b": extent.FromBytes([]byte("data")), "c": {}}}.Encode()
	listing, _ := m.Slice(root, 400).ReadAll()
	f.Add(listing)
	f.Fuzz(func(t *testing.T, listing []byte) {
		end := root + int64(len(listing))
		changed := extent.Concat(m.Slice(0, root), extent.FromBytes(listing), m.Slice(end, max(0, m.Size-end)))
		v, _ := Read(changed)
		for name, content := range v.Files {
			if content.Size > changed.Size {
				t.Errorf("%q is larger than its ISO", name)
			}
		}
	})
}
