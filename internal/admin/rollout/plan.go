// Package rollout updates the nodes of a running cluster to the state that the cluster file describes, or rolls them back,
// using only the Kubernetes API. docs/upgrade.md describes the steps and their rules.
package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// Node is the planner's input for one Node.
type Node struct {
	Name, Role string
	Ready      bool
	// Kubernetes is the kubelet's version, which a control plane's API server shares.
	Kubernetes string
	// Status is nil if the node has reported none.
	Status *slotupdate.Status
	// Desired is the release that the cluster file specifies for the node. Its System is empty if the target is a stock OS, or
	// the node has no slots.
	Desired *slotupdate.Release
	// UnmanagedReason is the reason why Desired is nil.
	UnmanagedReason string
	// BlockedReason is the reason why the node must not change in this run, regardless of its status.
	BlockedReason string
	// Unverified is set on a Node that has the name of a listed member but not the label of its role.
	Unverified bool
}

// isMember reports whether the Node has the label of the control plane or of etcd, which a kubelet cannot set.
// Only a member's report affects other nodes.
func (n Node) isMember() bool { return !cluster.IsWorkerRole(n.Role) }

// Action is the operation that a plan applies to a node.
type Action string

// The actions.
const (
	Keep        Action = "keep"
	Upgrade     Action = "upgrade"
	Reconfigure Action = "reconfigure"
	RollBack    Action = "roll back"
	// Replace is for a node that the operator must replace manually.
	Replace Action = "replace"
	// Wait is for a node that must change, and cannot yet.
	Wait Action = "wait"
	// Ignore is for a node that the cluster file does not describe.
	Ignore Action = "ignore"
)

// Step is a node's entry in a plan.
type Step struct {
	Node
	Action Action
	Reason string
	// To is what the node runs afterwards, unless the action is Keep or Ignore.
	To *slotupdate.Release
}

// IsInPlace reports whether the step reboots the node into its other slot.
func (s Step) IsInPlace() bool {
	return s.Action == Upgrade || s.Action == Reconfigure || s.Action == RollBack
}

// Plan has a step for every node, in a safe execution order.
type Plan []Step

// PlanUpgrade plans the update of each node to its desired release. It returns an error if no order is safe.
func PlanUpgrade(nodes []Node) (Plan, error) {
	p := newSortedPlan(nodes)
	for i := range p {
		s := &p[i]
		s.To = s.Desired
		s.Action, s.Reason = selectAction(s.Node)
		if s.Action == Keep || s.Action == Ignore {
			continue
		}
		if !s.isMember() {
			if err := checkImmutableSettings(*s); err != nil {
				s.Action, s.Reason = Wait, err.Error()
			}
		} else if err := errors.Join(p.checkAPIServerVersion(*s), p.checkEtcdVersion(*s), checkImmutableSettings(*s)); err != nil {
			return nil, fmt.Errorf("cannot upgrade %s: %w", s.Name, err)
		}
	}
	p.deferBlockedSteps()
	return p, nil
}

func selectAction(n Node) (Action, string) {
	switch {
	case n.Desired == nil:
		return Ignore, n.UnmanagedReason
	case n.Status == nil:
		return Wait, "its agent has not reported what it runs"
	}
	running := n.Status.Running
	switch {
	case running.ID() == n.Desired.ID():
		return Keep, ""
	case n.BlockedReason != "":
		return Wait, n.BlockedReason
	case running.System == "":
		return Replace, "it runs a stock OS, or runs from memory"
	case n.Desired.System == "":
		return Replace, "the cluster file specifies a stock OS for it"
	case running.System == n.Desired.System:
		return Reconfigure, ""
	default:
		return Upgrade, ""
	}
}

// checkImmutableSettings rejects an in-place change of a setting that the node's data depends on.
func checkImmutableSettings(s Step) error {
	if !s.IsInPlace() {
		return nil
	}
	if err := s.Status.Running.Immutable.CheckChange(s.To.Immutable); err != nil {
		return fmt.Errorf("%w; undo that edit, or replace the machine", err)
	}
	return nil
}

// PlanRollback plans to undo the rollout with the number latest, on the nodes that it reached.
func PlanRollback(nodes []Node, latest int) (Plan, error) {
	p := newSortedPlan(nodes)
	slices.Reverse(p)
	for i := range p {
		s := &p[i]
		s.Action = Keep
		if latest == 0 || s.Status == nil || s.Status.Running.Rollout != latest {
			continue
		}
		if inactive := s.Status.Inactive; inactive != nil && inactive.Proven && inactive.Rollout < latest {
			s.Action, s.To = RollBack, &inactive.Release
			if err := p.checkEtcdVersion(*s); err != nil {
				return nil, err
			}
		}
	}
	p.deferBlockedSteps()
	return p, nil
}

func newSortedPlan(nodes []Node) Plan {
	p := make(Plan, len(nodes))
	for i, n := range nodes {
		p[i].Node = n
	}
	slices.SortFunc(p, func(a, b Step) int {
		return cmp.Or(cmp.Compare(cluster.GetRolloutRank(a.Role), cluster.GetRolloutRank(b.Role)), cmp.Compare(a.Name, b.Name))
	})
	return p
}

// deferBlockedSteps simulates the plan, and sets the action Wait for a node that is not Ready or whose step would violate the
// version skew policy.
func (p Plan) deferBlockedSteps() {
	versions := newVersionSkew(p)
	for i := range p {
		s := &p[i]
		if !s.IsInPlace() {
			continue
		}
		switch {
		case !s.Ready:
			s.Action, s.Reason = Wait, "it is not Ready"
		case s.BlockedReason != "":
			s.Action, s.Reason = Wait, s.BlockedReason
		default:
			if err := versions.changeVersion(s.Node, s.To.Kubernetes); err != nil {
				s.Action, s.Reason = Wait, err.Error()
			}
		}
	}
	for i := range p {
		if s := &p[i]; !s.IsInPlace() && !s.isMember() && !s.Unverified && !versions.supportsKubelet(s.Kubernetes) {
			s.Reason = strings.TrimPrefix(s.Reason+"; the API servers do not support its kubelet "+s.Kubernetes+" after this run", "; ")
		}
	}
}

// maxDefaultParallel bounds the default number of workers that reboot concurrently.
const maxDefaultParallel = 5

// SplitIntoBatches groups the in-place steps into batches. Each control-plane or etcd machine has a separate batch, as does the first
// worker. parallel bounds the size of the other batches; 0 means a third of the workers, up to maxDefaultParallel.
func (p Plan) SplitIntoBatches(parallel int) [][]Step {
	if parallel == 0 {
		workers := slices.DeleteFunc(slices.Clone(p), func(s Step) bool { return !cluster.IsWorkerRole(s.Role) })
		parallel = min(max(len(workers)/3, 1), maxDefaultParallel)
	}
	var batches [][]Step
	var workerCount, remainingCapacity int
	for _, s := range p {
		if !s.IsInPlace() {
			continue
		}
		isWorker := cluster.IsWorkerRole(s.Role)
		if !isWorker || remainingCapacity == 0 {
			batches, remainingCapacity = append(batches, nil), 1
			if isWorker && workerCount > 0 {
				remainingCapacity = parallel
			}
		}
		if isWorker {
			workerCount++
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], s)
		remainingCapacity--
	}
	return batches
}
