package agent

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
)

// needsAllNodes reports whether a controller routes to every Node or administers them.
func (a *agent) needsAllNodes() bool { return a.config.PodNetwork || a.config.ControlPlane != nil }

// watchNodes watches all Nodes if a controller needs them, and otherwise only this machine's.
func (a *agent) watchNodes(ctx context.Context) *kube.WatchCache[corev1.Node] {
	if a.needsAllNodes() {
		return a.client.Nodes().StartWatch(ctx)
	}
	return a.client.Nodes().WithFields("metadata.name=" + a.name).StartWatch(ctx)
}

// watchControlPlanes returns a watch that includes the control-plane Nodes.
func (a *agent) watchControlPlanes(ctx context.Context) *kube.WatchCache[corev1.Node] {
	if a.needsAllNodes() {
		return a.nodes
	}
	return a.client.Nodes().WithLabels(kubeobject.RoleLabelPrefix + cluster.RoleControlPlane).StartWatch(ctx)
}
