// Package slottest simulates a machine that boots from slots.
package slottest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// OSSize is the size in bytes of the OS image in each archive.
const OSSize = 3<<20 + 17

// NewArchive returns a slot archive whose OS image is letter, repeated.
func NewArchive(t *testing.T, letter, configText string) slot.Archive {
	image := extent.FromBytes(bytes.Repeat([]byte(letter), OSSize))
	sum, err := image.SHA256(t.Context())
	testutil.NoError(t, err)
	manifest, err := json.Marshal(slot.Manifest{Version: slot.FormatVersion, SHA256: map[string]string{slot.FileDebian: sum}})
	testutil.NoError(t, err)
	return slot.Archive{}.With(slot.FileManifest, extent.FromBytes(manifest)).With(slot.FileDebian, image).
		With(slot.FileESP512, extent.FromBytes([]byte("# GRUB Environment Block\nactive=a\n"))).With(slot.FileConfig, extent.FromBytes([]byte(configText)))
}

// Machine is a machine with a file-backed disk.
type Machine struct {
	*slots.Machine
	t         *testing.T
	bootCount int
}

// New returns a machine that has booted the config "first" from slot a.
func New(t *testing.T) *Machine {
	m := &Machine{t: t, Machine: &slots.Machine{Root: host.Root(t.TempDir()), Booted: layout.BootInfo{Disk: "/disk"}}}
	_, content, err := layout.BuildDisk(NewArchive(t, "1", "first"), layout.Geometry{SectorSize: 512})
	testutil.NoError(t, err)
	testutil.NoError(t, content.WriteFile(t.Context(), m.Root.Path("/disk"), 0o600))
	m.SimulateBoot()
	return m
}

// SimulateBoot simulates GRUB and the initrd, and returns the config of the booted slot.
func (m *Machine) SimulateBoot() (configText string) {
	m.t.Helper()
	testutil.NoError(m.t, m.WithDisk(os.O_RDWR, func(d *slots.Disk) error {
		state, err := d.Table.ReadState(d.Content)
		testutil.NoError(m.t, errors.Join(err, d.SetState(layout.State{Active: state.Active})))
		if m.Booted.Slot, m.Booted.Trial = state.Active, state.Next != ""; m.Booted.Trial {
			m.Booted.Slot = state.Next
		}
		archive, err := d.OpenArchive(m.Booted.Slot)
		testutil.NoError(m.t, errors.Join(err, archive.Verify(m.t.Context())))
		data, err := archive.ReadMember(slot.FileConfig)
		configText = string(data)
		return err
	}))
	m.bootCount++
	booted, err := json.Marshal(m.Booted)
	testutil.NoError(m.t, errors.Join(err, os.RemoveAll(m.Root.Path("/run")), m.Root.WriteText(layout.BootInfoFile, string(booted)),
		m.Root.WriteText(host.BootIDFile, fmt.Sprint("boot", m.bootCount)), m.Root.WriteText(config.Path, "{}"),
		m.Root.WriteText(slotupdate.ConfigMetadataPath, `{"config":"`+configText+`"}`)))
	m.Machine, err = slots.Open(m.Root)
	testutil.NoError(m.t, err)
	return configText
}

// MustGetStatus returns the status of both slots.
func (m *Machine) MustGetStatus() *slotupdate.Status {
	s, err := m.GetStatus(m.t.Context())
	testutil.NoError(m.t, err)
	return s
}
