//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
)

// slotCluster is a cluster of containers that start from the slots of a disk image. The test emulates the boot loader.
// The slots, the binaries and every step of the command are real; the OS in the slots is not started.
type slotCluster struct {
	*containerCluster
	// binaryDirs maps each Kubernetes release except the lab's to its binary directory.
	binaryDirs map[string]string
}

func (c slotCluster) startFromSlots(targets ...string) {
	c.Timeout = 10 * time.Minute
	for _, target := range targets {
		m := c.AddContainer(target)
		c.Must(os.MkdirAll(m.Path("/var"), 0o755))
		binaries.Run(c.t, "cp", c.WriteImage(target, "raw", "--checksums=false"), m.Path(containerDisk))
		c.bootSlot(m, true)
	}
}

// emulateBootLoader restarts the machines when they request a trial boot, until run has exited.
func (c slotCluster) emulateBootLoader(run *upgradeRun) {
	for ; !run.hasExited(); time.Sleep(time.Second) {
		for _, m := range c.machines {
			c.bootSlot(m, false)
		}
	}
}

// TestRollout rolls a config change out to a complete cluster, and rolls it back.
func TestRollout(t *testing.T) {
	const text = "name: rolled\nkubernetes: 1.37.2\nmachine: {labels: {%s}}\nnodes: [{name: cp1, role: control-plane, address: 192.0.2.11/24}]\n"
	c := slotCluster{containerCluster: newContainers(t, fmt.Sprintf(text, "rack: a, old: x"))}
	c.startFromSlots("cp1", "roles/worker")
	nodes := c.WaitReady(2)
	assertLabels := func(rack, old string) {
		t.Helper()
		for _, n := range nodes {
			if node, _ := c.waitUntilStable(n.Name); node.Labels["rack"] != rack || node.Labels["old"] != old {
				t.Errorf("%s has the labels %v", n.Name, node.Labels)
			}
		}
	}
	upgrade := func(flags ...string) *upgradeRun {
		run := c.startUpgrade(c.NewCommand(append([]string{"upgrade", c.File}, flags...)...))
		c.emulateBootLoader(run)
		return run
	}
	assertLabels("a", "x")
	upgrade().expectSuccess("No node changes in place")
	c.WriteClusterFile(fmt.Sprintf(text, "rack: b"))
	upgrade().expectFailure(`1 +cp1 +control-plane +reconfigure`, "Pass --allow-outage")
	upgrade("--allow-outage").expectSuccess("Saving a snapshot", `cp1: sending 0\.\d MiB`, "Nodes changed in place: 2")
	assertLabels("b", "")
	snapshots, err := filepath.Glob(filepath.Join(c.Dir, "upgrade-snapshots", "*.db"))
	if c.Must(err); len(snapshots) != 1 {
		t.Fatalf("snapshots = %v, expected one", snapshots)
	}
	info, err := os.Stat(snapshots[0])
	if c.Must(err); info.Mode() != 0o600 {
		t.Errorf("%s has mode %v, expected 0600", snapshots[0], info.Mode())
	}
	upgrade("--rollback", "--allow-outage").expectSuccess(`2 +cp1 +control-plane +roll back`, "Nodes changed in place: 2")
	assertLabels("a", "x")
	upgrade("--rollback").expectSuccess("No node changes in place")
}

const containerDisk = "/var/disk.raw"

// bootSlot starts the slot that GRUB would: always if the machine is off, and otherwise if a trial is due.
func (c slotCluster) bootSlot(m *nspawn.Machine, isPoweredOff bool) {
	file, err := os.OpenFile(m.Path(containerDisk), os.O_RDWR, 0)
	c.Must(err)
	defer file.Close()
	disk, err := extent.FromFile(file)
	c.Must(err)
	table, err := layout.ReadTable(disk)
	c.Must(err)
	state, err := table.ReadState(disk)
	c.Must(err)
	booted := layout.BootInfo{Disk: containerDisk, Slot: state.Active}
	if state.Next != "" {
		c.WaitUntil(m.Name+" to shut down", func() error {
			if ports, err := m.Host.Command("ss", "--no-header", "--listening", "--tcp").Output(); err != nil || len(ports) > 0 {
				return errors.Join(err, fmt.Errorf("it still listens on:\n%s", ports))
			}
			return nil
		})
		nspawn.PowerOff(m)
		booted.Slot, booted.Trial = state.Next, true
		c.Must(table.SetState(disk, file, layout.State{Active: state.Active}))
	} else if !isPoweredOff {
		return
	}
	archive, err := table.ReadSlot(disk, booted.Slot.Partition())
	c.Must(err)
	manifest, err := archive.ReadManifest()
	c.Must(err)
	m.BinaryDir, m.Config = c.binaryDirs[manifest.Kubernetes], m.Path("/config.ign")
	record, err := json.Marshal(booted)
	rule := m.Path("/layer/etc/tmpfiles.d/slot.conf")
	c.Must(errors.Join(err, archive.Get(slot.FileConfig).WriteFile(c.Ctx, m.Config, 0o600), os.MkdirAll(filepath.Dir(rule), 0o755),
		os.WriteFile(rule, fmt.Appendf(nil, "f %s - - - - %s\n", layout.BootInfoFile, record), 0o644)))
	m.Start()
	c.Logf("started %s from slot %s", m.Name, booted.Slot)
}
