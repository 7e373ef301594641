package qcow2

import (
	"bytes"
	"io"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestDiskRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var disk extent.Map
		gaps := rapid.OneOf(rapid.Int64Range(0, 3*clusterSize), rapid.Int64Range(0, 3*entriesPerTable*clusterSize))
		for i := range rapid.IntRange(1, 6).Draw(t, "extents") {
			data := bytes.Repeat([]byte{byte(i + 1), 'a', 'b'}, rapid.IntRange(1, clusterSize).Draw(t, "length"))
			disk.InsertAt(disk.Size+gaps.Draw(t, "gap"), extent.FromBytes(data))
		}
		disk.Size = extent.RoundUp(disk.Size+gaps.Draw(t, "tail"), 512)

		file := Encode(disk)
		if limit := int64(4+6*len(disk.Extents)) * clusterSize; file.Size > limit {
			t.Fatalf("the file has %d bytes, expected at most %d: holes must use no space", file.Size, limit)
		}
		actual, err := Open(file)
		if err != nil || actual.Size() != disk.Size {
			t.Fatalf("Open: %v", err)
		}
		for _, e := range disk.Extents {
			from := max(0, e.Offset-2*clusterSize)
			expected, _ := io.ReadAll(io.NewSectionReader(disk, from, e.Length+4*clusterSize))
			read, err := io.ReadAll(io.NewSectionReader(actual, from, e.Length+4*clusterSize))
			if err != nil || !bytes.Equal(read, expected) {
				t.Fatalf("the bytes around %d differ: %v", e.Offset, err)
			}
		}
	})
}

func TestReadRejectsTruncatedFile(t *testing.T) {
	file := Encode(extent.FromBytes(bytes.Repeat([]byte{1}, 2*clusterSize)))
	disk, err := Open(file.Slice(0, file.Size-clusterSize))
	testutil.NoError(t, err)
	if data, err := io.ReadAll(disk); err == nil {
		t.Errorf("read %d bytes without an error", len(data))
	}
}

func FuzzOpen(f *testing.F) {
	file := Encode(extent.FromBytes([]byte("data")))
	start, _ := file.Slice(0, 128).ReadAll()
	f.Add(start, int64(0))
	f.Fuzz(func(t *testing.T, start []byte, offset int64) {
		size := int64(len(start))
		disk, err := Open(extent.Concat(extent.FromBytes(start), file.Slice(size, max(0, file.Size-size))))
		if err != nil {
			return
		}
		if n, err := disk.ReadAt(make([]byte, 4096), offset); n < 4096 && err == nil {
			t.Errorf("a short read of %d bytes has no error", n)
		}
	})
}
