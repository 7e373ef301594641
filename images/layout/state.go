package layout

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
)

// Slot is a or b.
type Slot string

// The slots.
const (
	SlotA Slot = "a"
	SlotB Slot = "b"
)

// Partition returns the name of the slot's partition.
func (s Slot) Partition() string { return "kubekiln-" + string(s) }

// Other returns the other slot.
func (s Slot) Other() Slot {
	if s == SlotB {
		return SlotA
	}
	return SlotB
}

// State selects the slot that GRUB boots. It is stored in the file grubenv on the EFI system partition.
type State struct {
	Active Slot
	// Next, if set, is the slot of one trial boot. GRUB clears it first, so any reset returns to Active.
	Next Slot
	// TrialTimeoutSeconds is the timeout of the trial boot. It is passed to the kernel as the value of slot.ArgTrial.
	TrialTimeoutSeconds int
}

// BootInfoFile contains the JSON of a BootInfo on a node that runs from its disk.
const BootInfoFile = "/run/kubekiln/boot.json"

// BootInfo identifies the running slot.
type BootInfo struct {
	// Disk is the device file of the disk, not of a partition.
	Disk  string `json:"disk"`
	Slot  Slot   `json:"slot"`
	Trial bool   `json:"trial,omitzero"`
}

const (
	stateSignature = "# GRUB Environment Block\n"
	stateSize      = 1024
	// maxStateOffset is the upper bound of the offset of grubenv, the first file in the partition.
	maxStateOffset = 256 << 10
)

// findState returns the offset and content of grubenv. Both GRUB and SetState rewrite that file in place: the
// variables fit in its first sector, and the rest of the filesystem is never written.
func (t *Table) findState(disk extent.Map) (int64, []byte, error) {
	esp := t.FindPartition(PartESP)
	if esp == nil {
		return 0, nil, fmt.Errorf("partition %s not found", PartESP)
	}
	espPrefix, err := disk.Slice(esp.Start, maxStateOffset+stateSize).ReadAll()
	if err != nil {
		return 0, nil, fmt.Errorf("read %s: %w", PartESP, err)
	}
	for offset := 0; offset < maxStateOffset; offset += 512 {
		if bytes.HasPrefix(espPrefix[offset:], []byte(stateSignature)) {
			return esp.Start + int64(offset), espPrefix[offset : offset+stateSize], nil
		}
	}
	return 0, nil, errors.New("the EFI system partition has no grubenv")
}

// ReadState reads the state of a node's disk.
func (t *Table) ReadState(disk extent.Map) (State, error) {
	_, block, err := t.findState(disk)
	s := State{Active: SlotA}
	for line := range strings.SplitSeq(string(block), "\n") {
		switch name, value, _ := strings.Cut(line, "="); {
		case name == "seconds":
			s.TrialTimeoutSeconds, _ = strconv.Atoi(value)
		case Slot(value) != SlotA && Slot(value) != SlotB:
		case name == "active":
			s.Active = Slot(value)
		case name == "next":
			s.Next = Slot(value)
		}
	}
	return s, err
}

// SetState writes s and syncs it. disk and d are the read and write views of the same disk.
func (t *Table) SetState(disk extent.Map, d slot.Device, s State) error {
	offset, _, err := t.findState(disk)
	if err != nil {
		return err
	}
	block := bytes.Repeat([]byte("#"), stateSize)
	copy(block, fmt.Sprintf("%sactive=%s\nnext=%s\nseconds=%d\n", stateSignature, s.Active, s.Next, s.TrialTimeoutSeconds))
	return slot.WriteDurably(d, extent.FromBytes(block), offset)
}

// ReadActiveSlot lists the archive that the disk boots outside a trial boot: the active slot, or the installer.
func (t *Table) ReadActiveSlot(disk extent.Map) (slot.Archive, error) {
	if t.FindPartition(PartInstaller) != nil {
		return t.ReadSlot(disk, PartInstaller)
	}
	state, err := t.ReadState(disk)
	if err != nil {
		return nil, err
	}
	return t.ReadSlot(disk, state.Active.Partition())
}
