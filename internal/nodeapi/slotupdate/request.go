package slotupdate

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// RequestFormat is the format of Request. It is read by the release that the upgrade replaces.
var RequestFormat = config.Format{Name: "slot request", Version: 1}

// SlotCommand is the command of kubekiln-node that serves one Request on its standard input and output.
const SlotCommand = "slot"

// DefaultTrialTimeout is the default timeout for a slot to become healthy, measured from the start of its kernel.
const DefaultTrialTimeout = 10 * time.Minute

// Operation is an operation on the inactive slot.
type Operation string

// The operations.
const (
	// OperationWrite writes the slot. The node responds with a line that lists the missing members, and then reads their content.
	OperationWrite Operation = "write"
	// OperationVerify compares the OS in the slot with its hashes.
	OperationVerify Operation = "check"
	// OperationTrialBoot reboots the machine into the slot as a trial boot.
	OperationTrialBoot Operation = "try"
)

// Request is the first line that the workstation sends. It is read by the release that is being replaced.
type Request struct {
	Version   int       `json:"version"`
	Operation Operation `json:"operation"`
	// BootID is the boot that the workstation based the request on.
	BootID string `json:"bootID"`
	// Slot is the expected content of the inactive slot, or the content to write.
	Slot    Slot     `json:"slot"`
	Members []Member `json:"members,omitzero"`
	// TimeoutSeconds is the timeout of the trial boot.
	TimeoutSeconds int `json:"seconds,omitzero"`
	// PinEtcd keeps the running etcd binary in use until the trial boot ends.
	PinEtcd bool `json:"holdEtcd,omitzero"`
}

// Member describes one member of a slot's archive.
type Member struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// DescribeMembers lists the members of an archive. Members of the base OS use the hashes in its manifest, so a node also detects
// a base OS that was corrupted on the workstation.
func DescribeMembers(ctx context.Context, a slot.Archive) ([]Member, error) {
	manifest, err := a.ReadManifest()
	if err != nil {
		return nil, err
	}
	members := make([]Member, len(a))
	for i, m := range a {
		members[i] = Member{Name: m.Name, Size: m.Content.Size, SHA256: manifest.SHA256[m.Name]}
		if members[i].SHA256 == "" {
			if members[i].SHA256, err = m.Content.SHA256(ctx); err != nil {
				return nil, fmt.Errorf("read %s: %w", m.Name, err)
			}
		}
	}
	return members, nil
}

// Send is the workstation's side of a request. For a write, it calls onSend with the size of the members that are missing
// on the node, and sends them from a. The result of the request is the command's exit status.
func (r Request) Send(stream io.ReadWriter, a slot.Archive, onSend func(size int64)) error {
	r.Version = RequestFormat.Version
	if err := json.NewEncoder(stream).Encode(r); err != nil || r.Operation != OperationWrite {
		return err
	}
	var missing []string
	if err := json.NewDecoder(io.LimitReader(stream, 1<<20)).Decode(&missing); err != nil {
		return err
	}
	var size int64
	var parts []io.Reader
	for _, name := range missing {
		size, parts = size+a.Get(name).Size, append(parts, a.Get(name).Reader())
	}
	onSend(size)
	_, err := io.Copy(stream, io.MultiReader(parts...))
	return err
}

// ReadRequest is the node's side of Send. It reads the request line, and leaves the members' content in the reader.
func ReadRequest(in *bufio.Reader) (r Request, err error) {
	line, err := in.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &r)
	}
	if err != nil {
		return r, fmt.Errorf("read the request: %w", err)
	}
	return r, RequestFormat.CheckVersion(r.Version)
}
