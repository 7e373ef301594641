package agent

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/node/agent/approver"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// removeUnreachableNodes deletes the Nodes of unnamed machines that a scale-in has terminated, and later their name records.
func (a *agent) removeUnreachableNodes(ctx context.Context) error {
	unreachable, pruner := unreachableSince{}, approver.RecordPruner{}
	return runReconcileLoop(ctx, "remove unreachable nodes", func() (triggers, error) {
		nodes, _, nodesStale := a.nodes.Snapshot()
		configMaps, _, recordsStale := a.records.Snapshot()
		if nodesStale != nil || recordsStale != nil {
			clear(unreachable)
			return triggers{}, nil //nolint:nilerr // logBootProgress reports an unreachable API.
		}
		records := approver.IndexRecords(configMaps)
		for _, node := range unreachable.findExpired(nodes, time.Now()) {
			// A node can set the label itself, and a new Node would have no cordon, no taints and new role labels.
			if records.IsNamed(node.Name) || kubeobject.HasRole(node, cluster.RoleControlPlane) {
				continue
			}
			if err := a.client.Nodes().Delete(ctx, node.Name); err == nil {
				console.Printf(console.NodeRemoved, "deleted Node %s, which was unreachable for %s",
					node.Name, node.Labels[config.RemoveAfterLabel])
			} else if !apierrors.IsNotFound(err) {
				return triggers{}, err
			}
		}
		return triggers{}, pruner.Prune(ctx, a.client, records, nodes)
	})
}

// unreachableSince maps a Node's name to the time at which this agent first observed it as unreachable. The Node's timestamps
// would also count a control-plane outage, during which no kubelet can post its status.
type unreachableSince map[string]time.Time

// findExpired updates s and returns the Nodes that have been unreachable for longer than their config.RemoveAfterLabel.
func (s *unreachableSince) findExpired(nodes []*corev1.Node, now time.Time) (expired []*corev1.Node) {
	updated := unreachableSince{}
	for _, node := range nodes {
		timeout, err := time.ParseDuration(node.Labels[config.RemoveAfterLabel])
		if err != nil || !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
		}) {
			continue
		}
		since, wasUnreachable := (*s)[node.Name]
		if !wasUnreachable {
			since = now
		}
		if updated[node.Name] = since; now.Sub(since) > timeout {
			expired = append(expired, node)
		}
	}
	*s = updated
	return expired
}

// reregisterAfterRemoval restarts the kubelet, which registers only at startup, if the Node was deleted while this machine
// was disconnected from the API. A Node that is deleted while the machine is connected stays deleted.
func (a *agent) reregisterAfterRemoval(ctx context.Context) error {
	var registered, disconnected bool
	return runReconcileLoop(ctx, "re-register this node", func() (triggers, error) {
		nodes, changed, stale := a.nodes.Snapshot()
		present := slices.ContainsFunc(nodes, func(n *corev1.Node) bool { return n.Name == a.name })
		if stale == nil && registered && disconnected && !present {
			console.Printf(console.NodeReregistering, "Node %s was deleted while the API was unreachable; re-registering", a.name)
			if err := runSystemctl(ctx, "restart", "kubelet.service"); err != nil {
				return triggers{}, err
			}
		}
		if disconnected = stale != nil; !disconnected {
			registered = present
		}
		return triggers{changed}, nil
	})
}
