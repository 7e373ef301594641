package etcdmember

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
)

const bootstrapStateVersion = 1

// bootstrapState is persisted in <dataDir>/member/kubekiln.json. It is inside etcd's member directory, so
// that deleting etcd's data also deletes this state.
type bootstrapState struct {
	Version int `json:"version"`
	// Nonce distinguishes this disk from an earlier or later one of the same machine.
	Nonce string `json:"nonce"`
	// Bootstrap is set once the disk is committed to a bootstrap decision.
	Bootstrap *bootstrapDecision `json:"founding,omitzero"`
	// ID is set once the member was added as a learner, or has served.
	ID etcd.ID `json:"id,omitzero"`
	// Served is set once etcd has responded to a request with the data on this disk.
	Served bool `json:"served,omitzero"`
	// ClusterID is set with Served, except in a file written by an older release.
	ClusterID etcd.ID `json:"clusterID,omitzero"`
}

func newBootstrapState() *bootstrapState {
	return &bootstrapState{Version: bootstrapStateVersion, Nonce: rand.Text()}
}

func (m *member) memberDir() string          { return filepath.Join(m.DataDir, "member") }
func (m *member) bootstrapStatePath() string { return filepath.Join(m.memberDir(), "kubekiln.json") }

// loadBootstrapState reads the state file. If it is missing, it creates the data directory and a new state file.
func (m *member) loadBootstrapState() (*bootstrapState, error) {
	data, err := os.ReadFile(m.bootstrapStatePath())
	if errors.Is(err, os.ErrNotExist) {
		if err := m.createDataDirectories(); err != nil {
			return nil, fmt.Errorf("create the data directory: %w", err)
		}
		diskState := newBootstrapState()
		return diskState, m.saveBootstrapState(diskState)
	}
	var diskState bootstrapState
	if err == nil {
		err = json.Unmarshal(data, &diskState)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", m.bootstrapStatePath(), err)
	}
	if diskState.Version != bootstrapStateVersion {
		return nil, fmt.Errorf("%s has format version %d, expected %d", m.bootstrapStatePath(), diskState.Version, bootstrapStateVersion)
	}
	return &diskState, nil
}

func (m *member) saveBootstrapState(diskState *bootstrapState) error {
	data, err := json.Marshal(diskState)
	if err != nil {
		return err
	}
	return atomicfile.Write(m.bootstrapStatePath(), data, 0o600)
}

// createDataDirectories creates etcd's directories and sets their owner, including that of any files that an operator restored.
func (m *member) createDataDirectories() error {
	if err := os.MkdirAll(m.memberDir(), 0o755); err != nil {
		return err
	}
	return errors.Join(os.Chmod(m.DataDir, 0o700), os.Chmod(m.memberDir(), 0o700),
		os.Chown(m.DataDir, m.Owner.UID, m.Owner.GID), m.chownAndSyncTree(m.memberDir()),
		syncPath(m.DataDir), syncPath(filepath.Dir(m.DataDir)))
}

// chownAndSyncTree recursively changes the owner of dir to etcd's user and syncs each entry to disk.
func (m *member) chownAndSyncTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return errors.Join(os.Lchown(path, m.Owner.UID, m.Owner.GID), syncPath(path))
	})
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
