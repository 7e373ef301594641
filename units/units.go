// Package units generates the description of each machine from a cluster and its secrets: the systemd units,
// configuration and credentials that make it a Kubernetes node. It writes no files.
package units

import (
	"fmt"
	"sync"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/release"
	"github.com/kubekiln/kubekiln/units/addons"
)

// Generator generates the machine descriptions of one cluster. It is safe for concurrent use.
type Generator struct {
	cluster *cluster.Cluster
	secrets *pki.Secrets
	release *release.Set

	// These are cached, because computing them iterates over every node.
	controlPlanes, etcdMembers []*cluster.Node

	renderBootstrap func() (addons.Bootstrap, error)
	loadSnapshot    func() ([]byte, error)
}

// New returns a Generator for a loaded cluster.
func New(c *cluster.Cluster, s *pki.Secrets, r *release.Set) *Generator {
	return &Generator{
		cluster: c, secrets: s, release: r,
		controlPlanes:   c.ListNodesByRole(cluster.RoleControlPlane),
		etcdMembers:     c.ListEtcdMembers(),
		renderBootstrap: sync.OnceValues(func() (addons.Bootstrap, error) { return addons.Render(c, s, r) }),
		loadSnapshot:    sync.OnceValues(func() ([]byte, error) { return readSnapshot(c) }),
	}
}

// BuildNode returns the description of node n. Unless embedLeaves is set, the certificates that the machine can issue
// itself are deferred to its first boot, which makes the description smaller.
func (g *Generator) BuildNode(n *cluster.Node, embedLeaves bool) (*machine.Machine, error) {
	m, err := g.newMachineBuilder(n, n.Role, &n.Machine).buildMachine(embedLeaves)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", n.Name, err)
	}
	return m, nil
}

// BuildRole returns a description shared by all machines of role. For a worker role it serves any number of unnamed
// machines. For the control plane and etcd it serves the role's named nodes, one of which is selected at boot.
func (g *Generator) BuildRole(role string) (*machine.Machine, error) {
	settings, ok := g.cluster.Roles[role]
	if !ok {
		return nil, fmt.Errorf("the cluster has no role %q", role)
	}
	b := g.newMachineBuilder(nil, role, &settings)
	build := b.buildMultiIdentityMachine
	if cluster.IsWorkerRole(role) {
		build = func() (*machine.Machine, error) { return b.buildMachine(false) }
	}
	m, err := build()
	if err != nil {
		return nil, fmt.Errorf("role %s: %w", role, err)
	}
	return m, nil
}

// buildMachine adds every component that the machine runs.
func (b *machineBuilder) buildMachine(embedLeaves bool) (*machine.Machine, error) {
	b.addKernel()
	b.addNetwork()
	b.addOperatingSystem()
	b.addFirewall()
	b.addCredentials(embedLeaves)
	b.addRuntime()
	b.addKubelet()
	b.addKubeProxy()
	if b.runsEtcd() {
		b.addEtcd()
	} else if b.isControlPlane() && len(b.etcdMembers) > 0 {
		b.addEtcdAccess()
	}
	if b.isControlPlane() {
		b.addControlPlane()
	}
	b.addNodeServices()
	b.addDownloads()
	b.addFileWithURLs(config.Path, b.marshalJSON(b.nodeConfig))
	b.addUserFilesAndUnits()
	b.addConfigMetadata()
	return b.getResult()
}
