package netboot

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/cluster"
)

// State is the path of the file that records which nodes are installed. It is read for each request,
// so another process can rearm a node.
type State string

// Status determines what a node is served at its next network boot.
type Status string

// An Armed node is served its config. So is a node with the status Reinstall, which also erases its existing installation.
const (
	Armed     Status = ""
	Installed Status = "installed"
	Reinstall Status = "reinstall"
)

// Identity selects a machine in the State. An unlisted machine has one MAC and no name.
type Identity struct {
	Name string
	MACs []cluster.MAC
}

// Entry is the state of one machine.
type Entry struct {
	Status Status `json:"status"`
	// InstallID identifies a Reinstall request. The installer stores it on the disk.
	InstallID uuid.UUID `json:"installID,omitzero"`
}

// GetEntry returns a machine's entry.
func (s State) GetEntry(machine Identity) (Entry, error) {
	r, err := s.read()
	return r.getEntry(machine), err
}

// Sync records the current MACs of the cluster's nodes, so that their entries survive a rename.
// It returns the names of the nodes that it marked as Installed without a report; see migrate.
func (s State) Sync(ctx context.Context, nodes []cluster.Node) (withheld []string, err error) {
	err = s.update(ctx, func(r *stateRecord) {
		if r.MACs == nil {
			withheld = r.migrate(nodes)
		}
		maps.DeleteFunc(r.Nodes, func(_ string, status Status) bool { return status == Reinstall })
		// All entries are read first, because two nodes may have swapped names.
		entries := make([]Entry, len(nodes))
		for i, n := range nodes {
			entries[i] = r.getEntry(Identity{n.Name, n.MACs})
		}
		for i, n := range nodes {
			r.setEntry(Identity{n.Name, n.MACs}, entries[i])
		}
	})
	return withheld, err
}

// Rearm sets the machines in rearm to Armed, and creates a Reinstall request for each in reinstall. Call Sync first.
func (s State) Rearm(ctx context.Context, rearm, reinstall []Identity) error {
	return s.update(ctx, func(r *stateRecord) {
		for _, machine := range rearm {
			r.setEntry(machine, Entry{})
		}
		for _, machine := range reinstall {
			r.setEntry(machine, Entry{Reinstall, uuid.New()})
		}
	})
}

// recordInstalled stores the report of an installer that was started with installID, or nil if the report has no ID.
// It returns false, and changes nothing, if a different Reinstall request is pending.
func (s State) recordInstalled(ctx context.Context, machine Identity, installID *uuid.UUID) (recorded bool, err error) {
	// Any host can report as an unlisted machine, so skip the write if there is nothing to change.
	if entry, err := s.GetEntry(machine); err != nil || machine.Name == "" && entry.Status != Reinstall {
		return err == nil, err
	}
	err = s.update(ctx, func(r *stateRecord) {
		entry := r.getEntry(machine)
		recorded = entry.Status != Reinstall || installID == nil || *installID == entry.InstallID
		switch {
		case !recorded:
		case machine.Name != "":
			r.setEntry(machine, Entry{Status: Installed})
		case entry.Status == Reinstall:
			// An unlisted machine's config is always served.
			r.setEntry(machine, Entry{})
		}
	})
	return recorded, err
}

// getEntry looks a machine up by its MACs, and then by its name, which covers a replaced NIC.
// A Reinstall is never found by name, which may have passed to another machine, nor if another MAC is Installed.
func (r stateRecord) getEntry(machine Identity) Entry {
	var entry Entry
	for _, mac := range machine.MACs {
		if stored, ok := r.MACs[mac]; ok && entry.Status != Installed {
			entry = stored
		}
	}
	if entry.Status == Armed && r.Nodes[machine.Name] == Installed {
		entry.Status = Installed
	}
	return entry
}

func (r *stateRecord) setEntry(machine Identity, entry Entry) {
	delete(r.Nodes, machine.Name)
	if entry.Status != Armed && machine.Name != "" {
		r.Nodes[machine.Name] = entry.Status
	}
	if r.MACs == nil {
		r.MACs = map[cluster.MAC]Entry{}
	}
	for _, mac := range machine.MACs {
		if r.MACs[mac] = entry; entry.Status == Armed {
			delete(r.MACs, mac)
		}
	}
}

// migrate adds MACs and install IDs to a record that has only names. If an Installed name is no longer
// in nodes, any node without an entry may be that machine renamed: each is marked as Installed, and returned.
func (r *stateRecord) migrate(nodes []cluster.Node) (withheld []string) {
	r.MACs = map[cluster.MAC]Entry{}
	hasUnknownName := false
	for name, status := range r.Nodes {
		if status == Installed && !slices.ContainsFunc(nodes, func(n cluster.Node) bool { return n.Name == name }) {
			hasUnknownName = true
		}
	}
	for _, n := range nodes {
		switch status := r.Nodes[n.Name]; {
		case status == Reinstall:
			r.setEntry(Identity{n.Name, n.MACs}, Entry{Reinstall, uuid.New()})
		case status == Armed && hasUnknownName && len(n.MACs) > 0 && !n.Ephemeral:
			r.Nodes[n.Name], withheld = Installed, append(withheld, n.Name)
		}
	}
	return withheld
}
