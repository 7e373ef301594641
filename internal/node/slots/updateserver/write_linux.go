package updateserver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// writeInactiveSlot writes the inactive slot. It copies each member from the running slot if that has an identical one, and otherwise
// reads it from in.
func writeInactiveSlot(ctx context.Context, m *slots.Machine, d *slots.Disk, r slotupdate.Request, in io.Reader, out io.Writer) error {
	inactive := m.Booted.Slot.Other()
	running, err := d.OpenArchive(m.Booted.Slot)
	if err != nil {
		return err
	}
	var archive slot.Archive
	missing := []string{}
	for _, member := range r.Members {
		content := running.Get(member.Name)
		if verifyContent(ctx, member, content) != nil {
			content, missing = extent.FromSection(sequentialReader{in}, 0, member.Size), append(missing, member.Name)
		}
		archive = append(archive, slot.Member{Name: member.Name, Content: content})
	}
	content, err := archive.Encode()
	if err != nil {
		return err
	}
	partition := d.Table.FindPartition(inactive.Partition())
	if partition == nil || content.Size > partition.Size {
		return fmt.Errorf("the disk has no inactive slot with capacity for %d MiB: reimage the machine", content.Size/layout.MiB)
	}

	// An earlier run may have selected the slot for the next boot.
	if err := d.SetState(layout.State{Active: m.Booted.Slot}); err != nil {
		return err
	}
	if err := m.WriteRecord(inactive, nil); err != nil {
		return err
	}
	if err := json.NewEncoder(out).Encode(missing); err != nil {
		return err
	}
	if err := slot.WriteDurably(d, content, partition.Start); err != nil {
		return fmt.Errorf("write slot %s: %w", inactive, err)
	}
	written, err := openArchiveUncached(d, inactive)
	if err != nil {
		return err
	}
	for _, member := range r.Members {
		if err := verifyContent(ctx, member, written.Get(member.Name)); err != nil {
			return fmt.Errorf("verify slot %s: %w", inactive, err)
		}
	}
	return m.WriteRecord(inactive, &r.Slot)
}

func verifyContent(ctx context.Context, m slotupdate.Member, content extent.Map) error {
	if content.Size != m.Size {
		return fmt.Errorf("%s has %d bytes, expected %d", m.Name, content.Size, m.Size)
	}
	sum, err := content.SHA256(ctx)
	if err == nil && sum != m.SHA256 {
		err = fmt.Errorf("%s has the wrong hash", m.Name)
	}
	return err
}

// sequentialReader adapts a stream to io.ReaderAt, for extents that are read once and sequentially.
type sequentialReader struct{ stream io.Reader }

func (s sequentialReader) ReadAt(p []byte, _ int64) (int, error) { return io.ReadFull(s.stream, p) }

// openArchiveUncached opens a slot from the disk, bypassing the page cache.
func openArchiveUncached(d *slots.Disk, name layout.Slot) (slot.Archive, error) {
	if err := unix.Fadvise(int(d.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
		return nil, fmt.Errorf("drop the cache of %s: %w", d.Name(), err)
	}
	return d.OpenArchive(name)
}
