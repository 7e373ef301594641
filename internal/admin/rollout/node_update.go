package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// upgradingAnnotation is set on a Node from its drain until the end of its trial boot. The node can write it, so it is only
// informational: nodeState is the authoritative record of the update.
const upgradingAnnotation = "kubekiln.io/upgrading"

// updateNode applies change to a Node and its state. The next run can repeat each write, provided that the state is
// written first at the start of a node update and last at its end.
func (r *Rollout) updateNode(ctx context.Context, name string, change func(*corev1.Node, *nodeState)) error {
	err := retryWithTimeout(ctx, apiRetryTimeout, func() error {
		node, err := r.API.Nodes().Get(ctx, name)
		if err != nil {
			return permanentIf(apierrors.IsNotFound(err), err)
		}
		state, err := r.loadState(ctx, node)
		if err != nil {
			return err
		}
		change(node, state)
		delete(node.Annotations, upgradingAnnotation)
		if state.Pending != nil {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, upgradingAnnotation, "true")
			if err := r.saveState(ctx, node, state); err != nil {
				return err
			}
		}
		if _, err := r.API.Nodes().Update(ctx, name, node); err != nil || state.Pending != nil {
			return permanentIf(apierrors.IsNotFound(err), err)
		}
		return r.saveState(ctx, node, state)
	})
	if err != nil {
		return fmt.Errorf("update the Node: %w", err)
	}
	return nil
}

func (r *Rollout) cordonNode(ctx context.Context, name string) error {
	return r.updateNode(ctx, name, func(node *corev1.Node, state *nodeState) {
		state.Pending = &pendingUpdate{Cordoned: state.Pending != nil && state.Pending.Cordoned || !node.Spec.Unschedulable}
		node.Spec.Unschedulable = true
	})
}

// recordTrialBoot records a trial boot before the reboot request is sent. change is nil for a rollback.
func (r *Rollout) recordTrialBoot(ctx context.Context, name, bootID string, next slotupdate.Slot, change *registrationChange) error {
	return r.updateNode(ctx, name, func(_ *corev1.Node, state *nodeState) {
		state.Pending = &pendingUpdate{
			Cordoned: state.Pending != nil && state.Pending.Cordoned, FromBootID: bootID, ToReleaseID: next.ID(),
			Deadline: time.Now().Add(r.getBootResultTimeout()), Rollout: r.number,
		}
		switch last := state.LastChange; {
		case change != nil && last != nil:
			// The Node has what the last update applied, even if the machine has since received another config.
			state.Pending.Change = &registrationChange{From: last.To, To: change.To}
		case change != nil:
			state.Pending.Change = change
		case last != nil && state.Rollout == r.rollbackNumber:
			state.Pending.Change = &registrationChange{From: last.To, To: last.From}
		}
	})
}

// finishUpdate ends the node's update. If the trial boot passed, it applies the labels and taints that the update recorded.
func (r *Rollout) finishUpdate(ctx context.Context, name string, passed bool) error {
	return r.updateNode(ctx, name, func(node *corev1.Node, state *nodeState) {
		ended := state.Pending
		if state.Pending = nil; ended == nil {
			return
		}
		node.Spec.Unschedulable = node.Spec.Unschedulable && !ended.Cordoned
		if passed && ended.Change != nil {
			syncLabelsAndTaints(node, ended.Change.From, ended.Change.To)
			state.Rollout, state.LastChange = ended.Rollout, ended.Change
		}
	})
}

// abortUpdate ends the update of a node that was not rebooted, even after an interrupt.
func (r *Rollout) abortUpdate(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	return r.finishUpdate(ctx, name, false)
}

// syncLabelsAndTaints applies the change from old to current, since a kubelet sets labels and taints only when it registers. It
// preserves the labels and taints that others have added.
func syncLabelsAndTaints(node *corev1.Node, old, current slotupdate.Registration) {
	for key := range old.Labels {
		if _, isRetained := current.Labels[key]; isRetained {
			continue
		}
		delete(node.Labels, key)
		if role, ok := strings.CutPrefix(key, config.RoleLabelPrefix); ok {
			delete(node.Labels, kubeobject.RoleLabelPrefix+role)
		}
	}
	for key, value := range current.Labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		if role, ok := strings.CutPrefix(key, config.RoleLabelPrefix); ok && !isMemberRoleLabel(role) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, kubeobject.RoleLabelPrefix+role, value)
		}
	}
	for _, t := range slices.Concat(old.Taints, current.Taints) {
		// A taint that is in both configs is not reapplied: some taints are meant to be removed once the node is initialized.
		isDesired := slices.Contains(current.Taints, t)
		if isDesired && slices.Contains(old.Taints, t) {
			continue
		}
		taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(existing corev1.Taint) bool { return existing.MatchTaint(&taint) })
		if isDesired {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
}

// isMemberRoleLabel reports whether a role label marks a member. Only the control plane's agent grants those.
func isMemberRoleLabel(role string) bool {
	return !cluster.IsWorkerRole(strings.ToLower(role)) || strings.EqualFold(role, "master")
}
