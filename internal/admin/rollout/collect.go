package rollout

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// describeNode builds the planner's input from what the Node and its agent report.
func describeNode(node *corev1.Node) Node {
	n := Node{
		Name: node.Name, Role: cluster.RoleWorker, Status: getCurrentStatus(node),
		Kubernetes: strings.TrimPrefix(node.Status.NodeInfo.KubeletVersion, "v"),
	}
	n.Ready, _ = kubeobject.IsNodeReady(node)
	if n.Status == nil {
		n.Ready, n.Status = false, slotupdate.ParseStatus(node.Annotations)
	}
	// A node cannot set these two labels on itself.
	switch {
	case kubeobject.HasRole(node, cluster.RoleControlPlane):
		n.Role = cluster.RoleControlPlane
	case kubeobject.HasRole(node, cluster.RoleEtcd):
		n.Role = cluster.RoleEtcd
	case n.Status != nil && cluster.IsWorkerRole(n.Status.Running.Role):
		n.Role = n.Status.Running.Role
	}
	return n
}

// getCurrentStatus returns nil unless the agent and the kubelet report the same boot ID.
func getCurrentStatus(node *corev1.Node) *slotupdate.Status {
	if s := slotupdate.ParseStatus(node.Annotations); s != nil && s.BootID == node.Status.NodeInfo.BootID {
		return s
	}
	return nil
}

// collectNodeStates describes every Node. Except in a rollback, it also determines each node's desired release.
func (r *Rollout) collectNodeStates(ctx context.Context, nodes []*corev1.Node) ([]Node, error) {
	byID, releases := map[project.TargetID]project.Target{}, map[project.TargetID]*slotupdate.Release{}
	for _, t := range r.Project.Targets() {
		byID[t.TargetID] = t
	}
	r.targets = map[string]project.Target{}
	described := make([]Node, len(nodes))
	for i, node := range nodes {
		n := &described[i]
		*n = describeNode(node)
		if listed, ok := byID[project.NodeID(n.Name)]; ok && !cluster.IsWorkerRole(listed.Role) && !n.isMember() {
			n.Unverified = true
			n.BlockedReason = fmt.Sprintf("the cluster file specifies the role %s, but that role's label is missing on the Node; "+
				"replace the machine, or delete the Node", listed.Role)
		}
		if r.failures[n.Name] != nil {
			n.BlockedReason = "its interrupted upgrade failed"
		}
		if r.Rollback {
			continue
		}
		var t project.Target
		if t, n.UnmanagedReason = selectTarget(*n, byID); n.UnmanagedReason != "" {
			continue
		}
		if releases[t.TargetID] == nil {
			info, err := r.Project.DescribeRelease(t)
			if err != nil {
				return nil, err
			}
			releases[t.TargetID] = info.Release
		}
		n.Desired, r.targets[n.Name] = new(*releases[t.TargetID]), t
		// What a worker reports selects its target, so an error here must not stop the other nodes.
		if err := r.setTargetSystem(ctx, n, t, node.Status.NodeInfo.Architecture); err != nil {
			if n.isMember() || ctx.Err() != nil {
				return nil, fmt.Errorf("%s: %w", n.Name, err)
			}
			n.BlockedReason = cmp.Or(n.BlockedReason, err.Error())
		}
	}
	return described, nil
}

// setTargetSystem sets n.Desired.System, unless the node has no slots or its target is a stock OS.
func (r *Rollout) setTargetSystem(ctx context.Context, n *Node, t project.Target, reportedArch string) (err error) {
	if reportedArch != "" && reportedArch != t.Settings.Arch {
		return fmt.Errorf("its architecture is %s, but the cluster file specifies arch %s", sanitizeText(reportedArch), t.Settings.Arch)
	}
	// A cluster without slots needs no base OS.
	if t.Settings.OS == cluster.OSKiln && n.Status != nil && n.Status.Running.System != "" {
		n.Desired.System, err = r.getSystemID(ctx, t.Settings.Arch)
	}
	return err
}

// selectTarget returns the cluster file entry of a named node, or the target of the role that an unnamed worker reports. Neither
// is authenticated: authenticateNode decides whether the node receives the target's config.
func selectTarget(n Node, byID map[project.TargetID]project.Target) (t project.Target, unmanaged string) {
	if t, listed := byID[project.NodeID(n.Name)]; listed {
		return t, ""
	}
	if n.Status == nil {
		return t, "it is not in the cluster file, and no kubekiln agent reports from it"
	}
	if n.Status.Running.Name != "" || !cluster.IsWorkerRole(n.Role) {
		return t, "it is no longer in the cluster file"
	}
	t, isDefined := byID[project.RoleID(n.Role)]
	if !isDefined {
		return t, "its role is no longer in the cluster file"
	}
	return t, ""
}

// getSystemID builds the base OS of arch at most once per run, even if that fails.
func (r *Rollout) getSystemID(ctx context.Context, arch string) (string, error) {
	if r.systemIDs[arch] == "" && r.systemErrors[arch] == nil {
		system, err := r.Builder.LoadSystem(ctx, arch)
		if err == nil {
			r.systemIDs[arch], err = system.Archive.SystemID(ctx)
		}
		r.systemErrors[arch] = err
	}
	return r.systemIDs[arch], r.systemErrors[arch]
}
