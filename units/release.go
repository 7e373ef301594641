package units

import (
	"fmt"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// ReleaseInfo contains the properties of a machine's config that an upgrade depends on.
type ReleaseInfo struct {
	// Release is the release that the machine reports once it runs the config. Its System is empty.
	Release *slotupdate.Release
	// KubeletRegistration also includes the user's overrides of the kubelet's flags and configuration, unlike Release.Registration.
	// It is valid only for a worker.
	KubeletRegistration slotupdate.Registration
}

// DescribeRelease returns the release of node n or, if n is nil, of the worker role.
func (g *Generator) DescribeRelease(n *cluster.Node, role string) (ReleaseInfo, error) {
	if n != nil {
		info, err := g.newMachineBuilder(n, n.Role, &n.Machine).describeRelease()
		if err != nil {
			err = fmt.Errorf("node %s: %w", n.Name, err)
		}
		return info, err
	}
	settings, ok := g.cluster.Roles[role]
	if !ok || !cluster.IsWorkerRole(role) {
		return ReleaseInfo{}, fmt.Errorf("the cluster has no worker role %q", role)
	}
	info, err := g.newMachineBuilder(nil, role, &settings).describeRelease()
	if err != nil {
		err = fmt.Errorf("role %s: %w", role, err)
	}
	return info, err
}

func (b *machineBuilder) describeRelease() (ReleaseInfo, error) {
	m, err := b.buildMachine(false)
	if err != nil {
		return ReleaseInfo{}, err
	}
	info := ReleaseInfo{Release: slotupdate.NewRelease(&b.nodeConfig, b.metadata), KubeletRegistration: b.kubeletRegistration}
	// A user-provided file or unit that replaces a generated one exists only as text.
	if b.hasUserFile(config.Path) {
		info.Release, err = readRelease(m)
	}
	replacesKubelet := b.hasUserFile(kubeletConfig) || b.hasUserUnitContent(kubeletUnit)
	if err == nil && replacesKubelet && cluster.IsWorkerRole(b.role) {
		info.KubeletRegistration, err = readRegistration(m)
	}
	return info, err
}

func (b *machineBuilder) hasUserFile(path string) bool {
	return slices.ContainsFunc(b.settings.Files, func(f cluster.MachineFile) bool { return f.Path == path })
}

func (b *machineBuilder) hasUserUnitContent(name string) bool {
	for _, u := range b.settings.Units {
		if u.Name == name && u.Content != "" {
			return true
		}
	}
	return false
}
