package netboot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/lib/filelock"
)

// StateFile is the name of the State file in the cluster file's directory.
const StateFile = "kubekiln.served"

const stateVersion = 1

// stateRecord is the content of the state file.
type stateRecord struct {
	Version int               `json:"version"`
	Nodes   map[string]Status `json:"nodes"`
	// MACs is nil in a file that State.Sync has not yet migrated.
	MACs map[cluster.MAC]Entry `json:"macs,omitzero"`
}

// update applies change to the file, atomically and durably. It locks a dedicated empty directory,
// because other commands hold the project directory's lock for minutes.
func (s State) update(ctx context.Context, change func(*stateRecord)) error {
	lockDirectory := filepath.Join(filepath.Dir(string(s)), "."+filepath.Base(string(s))+".lock")
	if err := os.MkdirAll(lockDirectory, 0o755); err != nil {
		return fmt.Errorf("lock %s: %w", s, err)
	}
	lock, err := filelock.Lock(ctx, lockDirectory)
	if err != nil {
		return err
	}
	defer lock.Close()
	r, err := s.read()
	if err != nil {
		return err
	}
	change(&r)
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return fmt.Errorf("encode %s: %w", s, err)
	}
	return atomicfile.Write(string(s), append(data, '\n'), 0o644)
}

// read treats a corrupt file or a dangling symlink as an error, because treating it as empty would rearm every node.
func (s State) read() (stateRecord, error) {
	if _, err := os.Lstat(string(s)); errors.Is(err, fs.ErrNotExist) {
		return stateRecord{stateVersion, map[string]Status{}, map[cluster.MAC]Entry{}}, nil
	}
	var r stateRecord
	data, err := os.ReadFile(string(s))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil {
		err = r.validate()
	}
	if err != nil {
		return stateRecord{}, fmt.Errorf("read %s: %w (removing it rearms every node)", s, err)
	}
	return r, nil
}

func (r stateRecord) validate() error {
	if r.Version != stateVersion {
		return fmt.Errorf("format version is %d, expected %d", r.Version, stateVersion)
	}
	if r.Nodes == nil {
		return errors.New(`the field "nodes" is missing`)
	}
	for node, status := range r.Nodes {
		if node == "" || status != Installed && status != Reinstall {
			return fmt.Errorf("the node %q has the unknown status %q", node, status)
		}
	}
	for mac, entry := range r.MACs {
		if entry != (Entry{Status: Installed}) && (entry.Status != Reinstall || entry.InstallID == uuid.Nil) {
			return fmt.Errorf("the entry of MAC %q is invalid: status %q, installID %s", mac, entry.Status, entry.InstallID)
		}
	}
	return nil
}
