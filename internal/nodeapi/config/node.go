// Package config defines the node config, the file that configures kubekiln-node on one machine. The units package writes it
// at build time, and an operator can read it in the user data. It contains no key or token.
package config

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

// Node is the config of one machine.
type Node struct {
	Version    int              `json:"version"`
	Cluster    string           `json:"cluster"`
	Kubernetes string           `json:"kubernetes"`
	Role       string           `json:"role"`
	Platform   cluster.Platform `json:"platform"`
	// Name is empty when the machine determines its name at boot.
	Name string `json:"name,omitzero"`
	// Revision only serves to change the user data.
	Revision string `json:"revision,omitzero"`

	// Identities is set in the output of the control-plane and etcd roles. Each identity has a separate node config, so none
	// of the fields below is set here.
	Identities []Identity `json:"identities,omitzero"`

	// Addresses is empty if the machine selects its addresses at boot: one in NodeRanges for each family of ServiceRanges, in
	// that order.
	Addresses     []netip.Addr   `json:"addresses,omitzero"`
	NodeRanges    []netip.Prefix `json:"nodeRanges,omitzero"`
	PodRanges     []netip.Prefix `json:"podRanges,omitzero"`
	ServiceRanges []netip.Prefix `json:"serviceRanges,omitzero"`
	// APIServers are the addresses to list under cluster.APIHostName in /etc/hosts.
	APIServers []netip.Addr `json:"apiServers,omitzero"`
	WaitFor    []string     `json:"waitFor,omitzero"`

	Downloads []machine.Download `json:"downloads,omitzero"`
	Packages  []Package          `json:"packages,omitzero"`
	Disks     []cluster.Disk     `json:"disks,omitzero"`
	// RuntimeSocket is containerd's socket, into which preloaded images are imported.
	RuntimeSocket string `json:"runtimeSocket,omitzero"`
	// PodNetwork is set when the agent runs the built-in pod network.
	PodNetwork bool `json:"podNetwork,omitzero"`
	// SingleCPUFlags maps a unit to the additional flags that it gets on a machine with one CPU.
	SingleCPUFlags map[string]string `json:"singleCPUFlags,omitzero"`

	Credentials  *Credentials  `json:"credentials,omitzero"`
	ControlPlane *ControlPlane `json:"controlPlane,omitzero"`
	Etcd         *Etcd         `json:"etcd,omitzero"`
}

// Identity is one named machine whose identity a machine that boots a role's output can assume.
type Identity struct {
	Name      string        `json:"name"`
	MACs      []cluster.MAC `json:"macs,omitzero"`
	Addresses []netip.Addr  `json:"addresses,omitzero"`
	// Activate lists the commands to run once the identity's files are installed. The last one starts the node's units.
	Activate [][]string `json:"activate"`
}

// Package is a package to install on a stock OS if Command is missing.
type Package struct {
	Command string `json:"command"`
	Apt     string `json:"apt"`
	DNF     string `json:"dnf"`
}

// Credentials lists the leaf certificates that the machine issues when they are missing, and renews.
type Credentials struct {
	Directory string            `json:"directory"`
	Algorithm cluster.Algorithm `json:"algorithm"`
	Leaves    []Leaf            `json:"leaves"`
}

// Leaf is a certificate and the owner of its files.
type Leaf struct {
	pki.Leaf
	Owner machine.Owner `json:"owner,omitzero"`
}

// Member is a control-plane or etcd machine of the cluster file. Its first address is the one that peers use.
type Member struct {
	Name      string       `json:"name"`
	Role      string       `json:"role,omitzero"`
	Addresses []netip.Addr `json:"addresses"`
}

// ControlPlane configures the agent's controllers that run only on a control-plane machine.
type ControlPlane struct {
	// Generation increases with every token rotation. A machine whose generation is below the
	// cluster's applies nothing, so an old image cannot restore a revoked token.
	Generation int `json:"generation"`
	// Members lists the only names that may have the control-plane or etcd role.
	Members []Member `json:"members"`
	// Reserved lists the API server's names and addresses, which no kubelet certificate may contain.
	Reserved []string `json:"reserved"`
	// CloudController is set if a cloud controller manager adds names and addresses to Nodes, which kubelets then request in
	// their certificates.
	CloudController bool `json:"cloudController,omitzero"`
	// Remote lists the manifests to download. Their names determine their order among the manifests in BootstrapDir.
	Remote []RemoteManifest `json:"remote,omitzero"`
	VIP    netip.Addr       `json:"vip,omitzero"`
}

// RemoteManifest is a manifest that is downloaded, patched and applied.
type RemoteManifest struct {
	Name   string `json:"name"`
	URL    string `json:"url"`
	SHA256 string `json:"sha256,omitzero"`
	// Origin is the fallback URL if URL points to a mirror in which the manifest is missing.
	Origin string `json:"origin,omitzero"`
	// Repository replaces the registry of every image that Images does not name.
	Repository string `json:"repository,omitzero"`
	// Images maps a container's name to its image.
	Images  map[string]string `json:"images,omitzero"`
	Patches []Patch           `json:"patches,omitzero"`
}

// Patch changes one object of a remote manifest.
type Patch struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Merge is a JSON merge patch for the object.
	Merge json.RawMessage `json:"merge,omitzero"`
	// Container names the container in which Env is set and to which Args is appended.
	Container string            `json:"container,omitzero"`
	Env       map[string]string `json:"env,omitzero"`
	Args      []string          `json:"args,omitzero"`
	// RemoveProbeArgs lists arguments to remove from the commands of that container's probes.
	RemoveProbeArgs []string `json:"dropProbeArgs,omitzero"`
}

// Load reads the node config at path.
func Load(path string) (*Node, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the node config: %w", err)
	}
	var n Node
	if err := json.Unmarshal(data, &n); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if err := ConfigFormat.CheckVersion(n.Version); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return &n, nil
}
