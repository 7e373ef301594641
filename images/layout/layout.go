// Package layout defines the on-disk layout of a node's disk and of an installer. The image writer, the installer, the
// initrd and inspection all use it.
package layout

import (
	"encoding/binary"
	"fmt"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
)

// The names of the partitions. GRUB addresses those of a node's disk by number, in this order.
const (
	PartBIOS  = "kubekiln-bios"
	PartESP   = "kubekiln-esp"
	PartSlotA = "kubekiln-a"
	PartSlotB = "kubekiln-b"
	PartData  = "kubekiln-data"
	// PartInstaller is the slot of an ISO.
	PartInstaller = "kubekiln-installer"
)

// Partition types.
var (
	typeBIOS = uuid.MustParse("21686148-6449-6e6f-744e-656564454649")
	typeESP  = uuid.MustParse("c12a7328-f81f-11d2-ba4b-00a0c93ec93b")
	typeData = uuid.MustParse("0fc63daf-8483-4772-8e79-3d69d8477de4")
)

// Unformatted is the GPT attribute of a data partition whose filesystem is not yet complete. Formatting depends on
// this attribute and not on probing, so a corrupt filesystem is never formatted and a partially created one always is.
const Unformatted = 1 << 48

// MiB is the alignment of partitions.
const MiB = 1 << 20

const (
	espSize      = 32 * MiB
	minSlotSize  = 768 * MiB
	slotSizeUnit = 256 * MiB
	// minDataSize is chosen so that a disk with the smallest slots is 4 GiB.
	minDataSize = 4096*MiB - 2*minSlotSize - espSize - 3*MiB
)

// Geometry describes the disk to lay out.
type Geometry struct {
	// Size is 0 for the minimum disk size.
	Size       int64
	SectorSize int64
	// Seed determines every GUID.
	Seed uuid.UUID
}

// BuildDisk lays out a node's disk with content in slot a, and returns its table and all its bytes.
func BuildDisk(content slot.Archive, g Geometry) (*Table, extent.Map, error) {
	archive, err := content.Encode()
	if err != nil {
		return nil, extent.Map{}, err
	}
	// Later releases are larger, and a slot cannot grow.
	slotSize := max(minSlotSize, extent.RoundUp(2*archive.Size, slotSizeUnit))
	t := &Table{GUID: g.Seed, SectorSize: g.SectorSize}
	t.addPartition(PartBIOS, typeBIOS, MiB, MiB)
	t.addPartition(PartESP, typeESP, t.endOffset(), espSize)
	t.addPartition(PartSlotA, typeData, t.endOffset(), slotSize)
	t.addPartition(PartSlotB, typeData, t.endOffset(), slotSize)
	t.addPartition(PartData, typeData, t.endOffset(), minDataSize)
	t.FindPartition(PartData).Attributes = Unformatted
	t.DiskSize = t.endOffset() + MiB
	if g.Size != 0 && g.Size < t.DiskSize {
		return nil, extent.Map{}, fmt.Errorf("the disk has %d MiB, and the node needs %d", g.Size/MiB, t.DiskSize/MiB)
	}
	t.Grow(g.Size)

	var disk extent.Map
	if content.Has(slot.FileDiskCore) {
		core, err := t.installBIOS(content)
		if err != nil {
			return nil, extent.Map{}, err
		}
		disk.InsertAt(t.FindPartition(PartBIOS).Start, core)
	}
	esp := content.Get(slot.FileESP512)
	if g.SectorSize == 4096 {
		esp = content.Get(slot.FileESP4096)
	}
	disk.InsertAt(t.FindPartition(PartESP).Start, esp)
	disk.InsertAt(t.FindPartition(PartSlotA).Start, archive)
	t.insertInto(&disk)
	return t, disk, nil
}

// installBIOS writes GRUB's first stage to the boot sector and returns the second stage. Each is patched with the
// number of the next sector to load. The offsets are those of GRUB's boot.S and diskboot.S.
func (t *Table) installBIOS(content slot.Archive) (extent.Map, error) {
	const (
		kernelSector = 0x5c
		driveCheck   = 0x66
		blockList    = 500
	)
	core, err := t.loadBIOS(content, slot.FileDiskMBR, slot.FileDiskCore)
	if err != nil {
		return extent.Map{}, err
	}
	sector := uint64(t.FindPartition(PartBIOS).Start / 512)
	binary.LittleEndian.PutUint64(t.BootSector[kernelSector:], sector)
	// Two NOPs enable the workaround for a BIOS that passes an incorrect drive number.
	copy(t.BootSector[driveCheck:], []byte{0x90, 0x90})
	binary.LittleEndian.PutUint64(core[blockList:], sector+1)
	return extent.FromBytes(core), nil
}

// loadBIOS copies the code of a first stage into the boot sector and reads its second stage.
func (t *Table) loadBIOS(content slot.Archive, firstStage, secondStage string) ([]byte, error) {
	const codeSize = 440
	if size := content.Get(secondStage).Size; size < 4096 || size > MiB {
		return nil, fmt.Errorf("GRUB image %s has %d bytes, expected 4 KiB to 1 MiB", secondStage, size)
	}
	if _, err := content.Get(firstStage).ReadAt(t.BootSector[:codeSize], 0); err != nil {
		return nil, fmt.Errorf("read %s: %w", firstStage, err)
	}
	return content.ReadMember(secondStage)
}

func (t *Table) addPartition(name string, kind uuid.UUID, start, size int64) {
	t.Partitions = append(t.Partitions, Partition{Name: name, Type: kind, GUID: t.derivePartitionGUID(name), Start: start, Size: size})
}

func (t *Table) derivePartitionGUID(name string) uuid.UUID { return uuid.NewSHA1(t.GUID, []byte(name)) }

func (t *Table) endOffset() int64 {
	last := t.Partitions[len(t.Partitions)-1]
	return last.Start + last.Size
}

func (t *Table) insertInto(disk *extent.Map) {
	head, tail := t.Encode()
	disk.InsertAt(0, head)
	disk.InsertAt(t.DiskSize-tail.Size, tail)
}

// FindPartition returns the partition with the given name, or nil.
func (t *Table) FindPartition(name string) *Partition {
	for i := range t.Partitions {
		if t.Partitions[i].Name == name {
			return &t.Partitions[i]
		}
	}
	return nil
}

// Grow extends the table to diskSize, and reports whether diskSize is larger than the current size. The data partition
// receives the added capacity if it is the last partition.
func (t *Table) Grow(diskSize int64) bool {
	if diskSize <= t.DiskSize {
		return false
	}
	t.DiskSize = diskSize
	if last := &t.Partitions[len(t.Partitions)-1]; last.Name == PartData {
		last.Size = max(last.Size, diskSize/MiB*MiB-MiB-last.Start)
	}
	return true
}

// Write replaces the table on a disk. One of its two copies is valid at all times.
func (t *Table) Write(d slot.Device) error {
	head, tail := t.Encode()
	if err := slot.WriteDurably(d, tail, t.DiskSize-tail.Size); err != nil {
		return err
	}
	return slot.WriteDurably(d, head, 0)
}

// ReadSlot lists the archive in a partition of disk.
func (t *Table) ReadSlot(disk extent.Map, name string) (slot.Archive, error) {
	p := t.FindPartition(name)
	if p == nil {
		return nil, fmt.Errorf("partition %s not found", name)
	}
	if p.Start+p.Size > disk.Size {
		return nil, fmt.Errorf("partition %s is truncated", name)
	}
	a, err := slot.Read(disk.Slice(p.Start, p.Size))
	if err != nil {
		return nil, fmt.Errorf("read partition %s: %w", name, err)
	}
	return a, nil
}
