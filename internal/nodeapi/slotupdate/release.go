package slotupdate

import (
	"encoding/json"
	"fmt"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// ConfigMetadataPath is the path of the file that stores a ConfigMetadata.
const ConfigMetadataPath = "/etc/kubekiln/stamp.json"

// ConfigMetadata has the properties of a config that an upgrade needs and that config.Node does not contain.
type ConfigMetadata struct {
	// Config is a keyed digest of the complete config, except for the certificates that the node renews.
	Config string `json:"config"`
	// Etcd is the etcd version of a member. It is empty if the OS determines the version.
	Etcd string `json:"etcd,omitzero"`
	// Sandbox is the one container image that the node is guaranteed to have.
	Sandbox string `json:"sandbox"`
	Registration
}

// Registration has the labels and taints that a kubelet registers its Node with.
type Registration struct {
	Labels map[string]string `json:"labels,omitzero"`
	Taints []Taint           `json:"taints,omitzero"`
}

// Taint is a taint of a Node.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// Release is one OS and config: the current or the target state of a node.
type Release struct {
	ConfigMetadata
	// System identifies kubekiln's OS. It is empty on a machine that does not run from a slot.
	System     string `json:"system,omitzero"`
	Kubernetes string `json:"kubernetes"`
	Role       string `json:"role"`
	// Name is empty in a role's config.
	Name      string            `json:"name,omitzero"`
	Immutable ImmutableSettings `json:"fixed,omitzero"`
}

// ID returns the unique identifier of the release.
func (r *Release) ID() string { return r.System + "/" + r.Config }

// RunsEtcd reports whether the release is that of an etcd member.
func (r *Release) RunsEtcd() bool { return r.Immutable.EtcdDataDirectory != "" }

// ReadRelease builds a Release from the config files that read returns. It leaves System empty.
func ReadRelease(read func(path string) ([]byte, error)) (*Release, error) {
	var n config.Node
	var metadata ConfigMetadata
	for path, destination := range map[string]any{config.Path: &n, ConfigMetadataPath: &metadata} {
		data, err := read(path)
		if err == nil {
			err = json.Unmarshal(data, destination)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
	}
	return NewRelease(&n, metadata), nil
}

// NewRelease returns the release of a node config and its metadata. It leaves System empty.
func NewRelease(n *config.Node, metadata ConfigMetadata) *Release {
	r := &Release{ConfigMetadata: metadata, Kubernetes: n.Kubernetes, Role: n.Role, Name: n.Name, Immutable: ImmutableSettings{Role: n.Role}}
	if cluster.IsWorkerRole(n.Role) {
		r.Immutable.Role = cluster.RoleWorker
	}
	if len(n.PodRanges) > 0 && len(n.ServiceRanges) > 0 {
		r.Immutable.PodRange, r.Immutable.ServiceRange = n.PodRanges[0].String(), n.ServiceRanges[0].String()
	}
	if n.Etcd != nil && len(n.Addresses) > 0 {
		r.Immutable.EtcdAddress, r.Immutable.EtcdDataDirectory = n.Addresses[0].String(), n.Etcd.DataDir
	}
	return r
}
