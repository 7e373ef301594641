// Package slotupdate defines the protocol of an in-place upgrade: the status that a node reports, the releases in its slots, and
// the requests that the workstation sends to it. Different releases of kubekiln exchange these formats.
package slotupdate

import (
	"encoding/json"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// StatusFormat is the format of Status. A workstation reads it from nodes of every earlier release.
var StatusFormat = config.Format{Name: "node status", Version: 1}

// StatusAnnotation stores a Status on each Node. The node's agent writes it.
const StatusAnnotation = "kubekiln.io/status"

// Status describes the release that a node runs, and the release that it can roll back to.
type Status struct {
	Version int `json:"version"`
	// BootID identifies the boot that the status describes.
	BootID  string `json:"bootID"`
	Running Slot   `json:"running"`
	// Inactive is nil unless the other slot contains a complete release.
	Inactive *Slot `json:"idle,omitzero"`
	// OnTrial is set until the running slot has passed the health checks of its trial boot.
	OnTrial bool `json:"onTrial,omitzero"`
}

// Slot is a release on a node's disk.
type Slot struct {
	Release
	// Rollout is the sequence number of the rollout that wrote the slot. It is 0 for a slot installed from an image.
	Rollout int `json:"rollout,omitzero"`
	// Proven is set once the node has run the slot as its committed slot and then switched to the other.
	Proven bool `json:"proven,omitzero"`
	// Tried is set when a trial boot of the slot is scheduled. In the inactive slot it means that the trial boot failed or is
	// about to start.
	Tried bool `json:"tried,omitzero"`
	// LastHealthError is the last health check error of the trial boot. It is empty if the boot never started the agent.
	LastHealthError string `json:"lacked,omitzero"`
}

// ParseStatus decodes the status in a Node's annotations. It returns nil if the status is missing, invalid or of an
// unsupported version.
func ParseStatus(annotations map[string]string) *Status {
	var s Status
	if json.Unmarshal([]byte(annotations[StatusAnnotation]), &s) != nil || StatusFormat.CheckVersion(s.Version) != nil {
		return nil
	}
	return &s
}
