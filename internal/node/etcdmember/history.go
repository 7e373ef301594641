package etcdmember

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

const (
	historyFile    = config.StateDir + "/etcd-history.json"
	historyVersion = 1
)

// dataIndicators match files that exist only on a machine that has been part of a cluster. They
// cover a disk that was last booted by a release that wrote no historyFile.
var dataIndicators = []string{config.EtcdSnapshotDir + "/*.db", config.StateDir + "/upgrade/slots.json"}

// history is persisted outside the data directory, so that it survives when that directory is
// emptied or hidden by a mount.
type history struct {
	Version int `json:"version"`
	// Members is the last seen member list. It can be newer than the list in the node config.
	Members []config.Member `json:"members,omitzero"`
	// HadData is set before etcd first starts with data on this machine.
	HadData bool `json:"hadData,omitzero"`
	// AppliedRestore is the ID of the last restore request that this machine applied.
	AppliedRestore string `json:"appliedRestore,omitzero"`
}

// loadHistory sets m.history. If the file is unreadable it sets m.historyErr, which prevents
// bootstrapping, and does not prevent starting with existing data or joining.
func (m *member) loadHistory() {
	m.history, m.historyErr = history{Version: historyVersion}, nil
	data, err := os.ReadFile(m.root.Path(historyFile))
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	var stored history
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	switch {
	case err != nil:
	case stored.Version != historyVersion:
		err = fmt.Errorf("format version is %d, expected %d", stored.Version, historyVersion)
	case slices.ContainsFunc(stored.Members, config.Member.IsIncomplete):
		err = errors.New("a member has no name or no address")
	default:
		m.history = stored
		return
	}
	m.historyErr = fmt.Errorf("read %s: %w", historyFile, err)
}

// saveHistory writes m.history if it has changed. It replaces an unreadable file only once
// HadData is set, since the unreadable content may have had that flag.
func (m *member) saveHistory() error {
	peers := m.listPeers()
	m.announceTargets.Store(&peers)
	if m.historyErr != nil && !m.history.HadData {
		return nil
	}
	data, err := json.Marshal(m.history)
	if err != nil {
		return err
	}
	if err := m.root.Update(machine.File{Path: historyFile, Content: append(data, '\n'), Mode: 0o600}); err != nil {
		return err
	}
	m.historyErr = nil
	return nil
}

// recordMemberList replaces the last seen member list with the one that a quorum returned.
func (m *member) recordMemberList(members []etcd.Member) error {
	m.history.Members = nil
	for _, e := range members {
		// A member has no name until it first starts. It announces itself then.
		if p := (config.Member{Name: e.Name, Addresses: e.ParsePeerAddresses()}); !p.IsIncomplete() {
			m.history.Members = append(m.history.Members, p)
		}
	}
	return m.saveHistory()
}

// recordPeers adds peers to the last seen member list.
func (m *member) recordPeers(peers []config.Member) error {
	m.history.Members = mergeMembers(m.history.Members, peers)
	return m.saveHistory()
}

// listPeers returns the other members in the node config, followed by those that are only in the history.
func (m *member) listPeers() []config.Member {
	return slices.DeleteFunc(mergeMembers(m.Members, m.history.Members), func(p config.Member) bool {
		return p.Name == m.self.Name || p.Addresses[0] == m.self.Addresses[0]
	})
}

// findDataIndicator returns the path of a file that shows that this machine had etcd data, or "".
func (m *member) findDataIndicator() (string, error) {
	if m.history.HadData {
		return historyFile, nil
	}
	for _, pattern := range dataIndicators {
		// filepath.Glob would report an unreadable directory as empty.
		directory, namePattern := path.Split(pattern)
		entries, err := os.ReadDir(m.root.Path(directory))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		for _, entry := range entries {
			if matches, err := path.Match(namePattern, entry.Name()); matches || err != nil {
				return directory + entry.Name(), err
			}
		}
	}
	return "", nil
}

// mergeMembers returns a new list of the members, and of the additions that are not among them.
func mergeMembers(members, additions []config.Member) []config.Member {
	merged := slices.Clone(members)
	for _, p := range additions {
		if !slices.ContainsFunc(merged, p.HasSameIdentity) {
			merged = append(merged, p)
		}
	}
	return merged
}
