package slots

import (
	"fmt"
	"os"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
)

// Disk is the open system disk.
type Disk struct {
	*os.File
	Content extent.Map
	Table   *layout.Table
}

// WithDisk opens the system disk with flag, such as os.O_RDONLY, for the duration of operation.
func (m *Machine) WithDisk(flag int, operation func(*Disk) error) error {
	f, err := os.OpenFile(m.Root.Path(m.Booted.Disk), flag, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	d := &Disk{File: f}
	if d.Content, err = extent.FromFile(f); err == nil {
		d.Table, err = layout.ReadTable(d.Content)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", m.Booted.Disk, err)
	}
	return operation(d)
}

// OpenArchive returns the archive in the slot name.
func (d *Disk) OpenArchive(name layout.Slot) (slot.Archive, error) {
	return d.Table.ReadSlot(d.Content, name.Partition())
}

// SetState writes the boot loader's state.
func (d *Disk) SetState(s layout.State) error {
	if err := d.Table.SetState(d.Content, d, s); err != nil {
		return fmt.Errorf("write the boot loader state on %s: %w", d.Name(), err)
	}
	return nil
}
