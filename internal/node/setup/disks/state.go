package disks

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// stateFile is directly in /var, because a data disk may be mounted at any directory below it.
const stateFile = "/var/kubekiln-disks.json"

var stateFormat = config.Format{Name: "data disk state", Version: 1}

// diskState is persisted in stateFile.
type diskState struct {
	Version int `json:"version"`
	// Initialized is set once Run has succeeded. Until then no Kubernetes service has written to /var.
	Initialized bool `json:"initialized,omitzero"`
	// CopyTargetUUID names the filesystem to which a copy has started and not finished.
	CopyTargetUUID string `json:"copyTargetUUID,omitzero"`
	// Mounts also retains the entries of earlier configs, since the node may roll back to its other slot.
	Mounts []mountRecord `json:"mounts,omitzero"`
}

// mountRecord is the filesystem that was last mounted for an entry of disks.
type mountRecord struct {
	Entry          cluster.Disk `json:"entry"`
	UUID           string       `json:"uuid"`
	StoresEtcdData bool         `json:"holdsEtcd,omitzero"`
}

func readState(root host.Root) (diskState, error) {
	data, err := os.ReadFile(root.Path(stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return diskState{Version: stateFormat.Version}, nil
	}
	var state diskState
	if err == nil {
		err = json.Unmarshal(data, &state)
	}
	if err == nil {
		err = stateFormat.CheckVersion(state.Version)
	}
	if err != nil {
		return state, fmt.Errorf("read %s: %w", stateFile, err)
	}
	return state, nil
}

func (s *diskState) writeFile(root host.Root) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return root.WriteText(stateFile, string(data))
}

// findRecord returns the index in Mounts of the entry's record, or -1.
func (s *diskState) findRecord(entry cluster.Disk) int {
	return slices.IndexFunc(s.Mounts, func(record mountRecord) bool { return record.Entry == entry })
}

func (s *diskState) setRecord(record mountRecord) {
	if index := s.findRecord(record.Entry); index >= 0 {
		s.Mounts[index] = record
	} else {
		s.Mounts = append(s.Mounts, record)
	}
}

func (s *diskState) listEntries() (entries []cluster.Disk) {
	for _, record := range s.Mounts {
		entries = append(entries, record.Entry)
	}
	return entries
}
