// Package slots reads and records the state of a node's two slots. Its subpackages updateserver and trialboot are the node's
// side of an upgrade. docs/upgrade.md describes the complete procedure.
package slots

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

const (
	// StateDir stores the upgrade state that persists across reboots.
	StateDir = config.StateDir + "/upgrade"
	// recordsFile is written only after the slot, so a slot without a record may be partially written.
	recordsFile = StateDir + "/slots.json"
	// TrialPassedFile marks the trial boot as passed, which cancels the deadline.
	TrialPassedFile = "/run/kubekiln/trial-passed"
)

// Machine is a node during one boot.
type Machine struct {
	Root host.Root
	// Booted is the zero value on a stock OS, and on a machine that runs from memory.
	Booted layout.BootInfo
	BootID string
	// running is read on first use.
	running *slotupdate.Release
}

// Open reads the boot ID and the booted slot of the machine at root.
func Open(root host.Root) (*Machine, error) {
	m := &Machine{Root: root}
	err := m.readJSON(layout.BootInfoFile, &m.Booted)
	if err == nil {
		m.BootID, err = root.BootID()
	}
	return m, err
}

// readJSON does not modify destination if the file is missing.
func (m *Machine) readJSON(path string, destination any) error {
	text, err := m.Root.Read(path)
	if err == nil && text != "" {
		err = json.Unmarshal([]byte(text), destination)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// OnTrial reports whether a reset would return the machine to its other slot.
func (m *Machine) OnTrial() bool {
	_, err := os.Stat(m.Root.Path(TrialPassedFile))
	return m.Booted.Trial && errors.Is(err, fs.ErrNotExist)
}

// GetStatus describes both slots.
func (m *Machine) GetStatus(ctx context.Context) (*slotupdate.Status, error) {
	if m.running == nil {
		running, err := m.readRunningRelease(ctx)
		if err != nil {
			return nil, err
		}
		m.running = running
	}
	records, err := m.readRecords()
	if err != nil {
		return nil, err
	}
	s := &slotupdate.Status{Version: slotupdate.StatusFormat.Version, BootID: m.BootID, OnTrial: m.OnTrial(), Running: slotupdate.Slot{Release: *m.running}}
	if record := records.Slots[m.Booted.Slot]; record != nil {
		s.Running.Rollout = record.Rollout
	}
	if m.Booted.Disk != "" {
		s.Inactive = records.Slots[m.Booted.Slot.Other()]
	}
	return s, nil
}

func (m *Machine) readRunningRelease(ctx context.Context) (*slotupdate.Release, error) {
	r, err := slotupdate.ReadRelease(func(path string) ([]byte, error) { return os.ReadFile(m.Root.Path(path)) })
	if err != nil || m.Booted.Disk == "" {
		return r, err
	}
	return r, m.WithDisk(os.O_RDONLY, func(d *Disk) error {
		archive, err := d.OpenArchive(m.Booted.Slot)
		if err == nil {
			r.System, err = archive.SystemID(ctx)
		}
		return err
	})
}

// recordFormat is the format of recordsFile. After a rollback, the previous release reads it.
var recordFormat = config.Format{Name: "slot record", Version: 1}

type slotRecords struct {
	Version int                              `json:"version"`
	Slots   map[layout.Slot]*slotupdate.Slot `json:"slots"`
}

func (m *Machine) readRecords() (slotRecords, error) {
	r := slotRecords{Version: recordFormat.Version, Slots: map[layout.Slot]*slotupdate.Slot{}}
	if err := m.readJSON(recordsFile, &r); err != nil {
		return r, err
	}
	return r, recordFormat.CheckVersion(r.Version)
}

// WriteRecord durably replaces the record of the slot name.
func (m *Machine) WriteRecord(name layout.Slot, content *slotupdate.Slot) error {
	r, err := m.readRecords()
	if err != nil {
		return err
	}
	r.Slots[name] = content
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return m.Root.WriteText(recordsFile, string(data))
}

// RecordHealthError stores healthErr in the record of the running slot, if it has one.
func (m *Machine) RecordHealthError(healthErr string) error {
	r, err := m.readRecords()
	record := r.Slots[m.Booted.Slot]
	if err != nil || record == nil {
		return err
	}
	record.LastHealthError = healthErr
	return m.WriteRecord(m.Booted.Slot, record)
}
