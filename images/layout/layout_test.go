package layout_test

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestPartitionsFillDiskAndTableRoundTrips(t *testing.T) {
	archive := imagetest.NewBase(t).Archive
	rapid.Check(t, func(t *rapid.T) {
		g := layout.Geometry{SectorSize: rapid.SampledFrom([]int64{512, 4096}).Draw(t, "sector"), Seed: uuid.UUID{1}}
		g.Size = rapid.Int64Range(1<<20, 1<<33).Draw(t, "blocks") * 4096
		table, disk, err := layout.BuildDisk(archive, g)
		testutil.NoError(t, err)
		end := int64(layout.MiB)
		for _, p := range table.Partitions {
			if p.Start != end || p.Size%layout.MiB != 0 {
				t.Fatalf("%s has offset %d and size %d, expected offset %d and a multiple of 1 MiB", p.Name, p.Start, p.Size, end)
			}
			end += p.Size
		}
		if unallocated := g.Size - end; disk.Size != g.Size || unallocated < layout.MiB || unallocated >= 2*layout.MiB {
			t.Fatalf("the partitions end at %d on a disk of %d bytes", end, disk.Size)
		}
		// Either copy of the table is sufficient.
		withoutPrimary := extent.Concat(extent.Map{Size: layout.MiB}, disk.Slice(layout.MiB, disk.Size-layout.MiB))
		for _, content := range []extent.Map{disk, withoutPrimary} {
			read := testutil.Must(layout.ReadTable(content))
			read.BootSector = table.BootSector
			if !reflect.DeepEqual(read, table) || !testutil.Must(read.ReadActiveSlot(content)).Has(slot.FileKernel) {
				t.Fatalf("read %+v, expected %+v", read.Partitions, table.Partitions)
			}
		}
	})
}

func TestSlotsHaveCapacityForLargerRelease(t *testing.T) {
	large := imagetest.NewBase(t).Archive.With(slot.FileKubernetes, extent.Map{Size: 1000 * layout.MiB})
	table, _, err := layout.BuildDisk(large, layout.Geometry{SectorSize: 512})
	if err != nil || table.FindPartition(layout.PartSlotB).Size != 2048*layout.MiB {
		t.Errorf("got %+v and error %v, expected slots of 2048 MiB", table, err)
	}
	if _, _, err := layout.BuildDisk(large, layout.Geometry{SectorSize: 512, Size: 4 << 30}); err == nil {
		t.Error("got no error for a disk that is too small")
	}
}

func TestStateAndGrowthAreWrittenInPlace(t *testing.T) {
	table, content, err := layout.BuildDisk(imagetest.NewBase(t).Archive, layout.Geometry{SectorSize: 512})
	path := filepath.Join(t.TempDir(), "disk")
	if content.Size *= 2; err != nil || content.WriteFile(t.Context(), path, 0o600) != nil {
		t.Fatal("create the disk: ", err)
	}
	f := testutil.Must(os.OpenFile(path, os.O_RDWR, 0))
	defer f.Close()
	disk, expected := testutil.Must(extent.FromFile(f)), layout.State{Active: layout.SlotB, Next: layout.SlotA, TrialTimeoutSeconds: 600}
	if !table.Grow(disk.Size) || table.Grow(disk.Size) || table.Write(f) != nil || table.SetState(disk, f, expected) != nil {
		t.Fatal("the disk did not grow exactly once, or a write failed")
	}
	read := testutil.Must(layout.ReadTable(disk))
	if data := read.FindPartition(layout.PartData); data.Start+data.Size != disk.Size-layout.MiB || data.Attributes != layout.Unformatted {
		t.Errorf("the data partition is %+v on a disk of %d bytes", data, disk.Size)
	}
	if actual := testutil.Must(read.ReadState(disk)); actual != expected {
		t.Errorf("the state is %+v, expected %+v", actual, expected)
	}
}
