package project

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/units"
)

// TargetKind distinguishes a node from a role, which may have the same name.
type TargetKind string

// The kinds of targets.
const (
	KindNode TargetKind = "node"
	KindRole TargetKind = "role"
)

// TargetKinds lists every kind.
var TargetKinds = []TargetKind{KindNode, KindRole}

// Dir returns the directory of the output that contains the targets of this kind.
func (k TargetKind) Dir() string { return string(k) + "s" }

// TargetID identifies a target within its cluster. It can be a map key.
type TargetID struct {
	Kind TargetKind
	Name string
}

// NodeID returns the ID of the node with the given name.
func NodeID(name string) TargetID { return TargetID{KindNode, name} }

// RoleID returns the ID of the role with the given name.
func RoleID(name string) TargetID { return TargetID{KindRole, name} }

// Dir returns the target's directory in the output, such as nodes/cp1 or roles/worker.
func (id TargetID) Dir() string { return id.Kind.Dir() + "/" + id.Name }

// Target is one named machine, or any machine of one role.
type Target struct {
	TargetID
	// Node is nil for a role.
	Node     *cluster.Node
	Role     string
	Settings *cluster.Machine
	// Field is its path in the cluster file, for Cluster.Problemf.
	Field string
}

// Targets lists the nodes in the file's order, and then each role that can be assigned to a machine.
func (p *Project) Targets() []Target {
	c := p.Cluster
	var targets []Target
	for i := range c.Nodes {
		n := &c.Nodes[i]
		targets = append(targets, Target{NodeID(n.Name), n, n.Role, &n.Machine, fmt.Sprintf("nodes[%d]", i)})
	}
	for _, role := range slices.Sorted(maps.Keys(c.Roles)) {
		if settings := c.Roles[role]; cluster.IsWorkerRole(role) || len(c.ListNodesByRole(role)) > 0 {
			targets = append(targets, Target{RoleID(role), nil, role, &settings, "roles." + role})
		}
	}
	return targets
}

// ListArchitectures returns the sorted architectures of targets.
func ListArchitectures(targets []Target) []string {
	used := map[string]bool{}
	for _, t := range targets {
		used[t.Settings.Arch] = true
	}
	return slices.Sorted(maps.Keys(used))
}

// ForEachTarget calls process for every target, concurrently, until a call fails. i is the target's index.
func ForEachTarget(ctx context.Context, targets []Target, process func(i int, t Target) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, t := range targets {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return process(i, t) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// GenerateMachine returns the complete machine description of t, including its certificates.
func (p *Project) GenerateMachine(t Target) (*machine.Machine, error) {
	return p.generateMachine(t, true)
}

// DescribeRelease returns the release of t, which must be a node or a worker role.
func (p *Project) DescribeRelease(t Target) (units.ReleaseInfo, error) {
	return p.generator().DescribeRelease(t.Node, t.Role)
}

// generateMachine generates the machine of t. Unless embedLeaves is set, the node issues its leaf certificates at boot.
func (p *Project) generateMachine(t Target, embedLeaves bool) (*machine.Machine, error) {
	if t.Node == nil {
		return p.generator().BuildRole(t.Role)
	}
	return p.generator().BuildNode(t.Node, embedLeaves)
}

// RenderIgnition returns a target's complete Ignition config, without platform-specific encoding or limits.
func (p *Project) RenderIgnition(t Target) ([]byte, error) {
	m, err := p.GenerateMachine(t)
	if err != nil {
		return nil, err
	}
	return ignition.Render(m)
}

// RenderCloudInit returns a target's complete cloud-init seed, without platform-specific encoding or limits.
func (p *Project) RenderCloudInit(t Target) (cloudinit.Seed, error) {
	m, err := p.GenerateMachine(t)
	if err != nil {
		return cloudinit.Seed{}, err
	}
	return cloudinit.Render(m)
}
