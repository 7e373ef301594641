package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

const (
	// stateLabel selects the ConfigMaps that store a nodeState under stateKey.
	stateLabel = "kubekiln.io/upgrade-state"
	stateKey   = "state.json"
)

var stateFormat = config.Format{Name: "upgrade state", Version: 1}

// nodeState is what upgrades record about one Node. It is a ConfigMap in kube-system, which no node can write,
// and is garbage-collected with the Node.
type nodeState struct {
	Version int `json:"version"`
	// Pending is set from the node's drain until the end of its trial boot.
	Pending *pendingUpdate `json:"turn,omitzero"`
	// LastChange was applied by the rollout with the number Rollout, or by a rollback if that is 0.
	LastChange *registrationChange `json:"lastChange,omitzero"`
	Rollout    int                 `json:"rollout,omitzero"`
}

// pendingUpdate contains everything that a later run needs to finish a node's update.
type pendingUpdate struct {
	// Cordoned is set if the rollout, and not the operator, made the node unschedulable.
	Cordoned bool `json:"cordoned,omitzero"`
	// FromBootID is the boot during which the node received the request to reboot into the release ToReleaseID.
	FromBootID  string `json:"from,omitzero"`
	ToReleaseID string `json:"to,omitzero"`
	// Deadline ends the wait for the result of the trial.
	Deadline time.Time `json:"deadline,omitzero"`
	// Change and Rollout become the node's LastChange and Rollout if the trial passes.
	Change  *registrationChange `json:"change,omitzero"`
	Rollout int                 `json:"rollout,omitzero"`
}

// registrationChange has the labels and taints of two configs, both generated from the cluster file.
type registrationChange struct {
	From slotupdate.Registration `json:"from"`
	To   slotupdate.Registration `json:"to"`
}

func getStateName(node *corev1.Node) string { return lockName + "-" + string(node.UID) }

// decodeState returns an empty state for a nil ConfigMap.
func decodeState(stored *corev1.ConfigMap) (*nodeState, error) {
	state := &nodeState{}
	if stored == nil {
		return state, nil
	}
	err := json.Unmarshal([]byte(stored.Data[stateKey]), state)
	if err == nil {
		err = stateFormat.CheckVersion(state.Version)
	}
	if err != nil {
		return nil, retry.Permanent(fmt.Errorf("read the ConfigMap %s/%s: %w", stored.Namespace, stored.Name, err))
	}
	return state, nil
}

func (r *Rollout) loadState(ctx context.Context, node *corev1.Node) (*nodeState, error) {
	stored, err := r.API.ConfigMaps(metav1.NamespaceSystem).Get(ctx, getStateName(node))
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	return decodeState(stored)
}

// listStates returns a state for each of nodes, by name.
func (r *Rollout) listStates(ctx context.Context, nodes []*corev1.Node) (map[string]*nodeState, error) {
	listed, err := r.API.ConfigMaps(metav1.NamespaceSystem).WithLabels(stateLabel).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the nodes' upgrade states: %w", err)
	}
	stored, states := map[string]*corev1.ConfigMap{}, map[string]*nodeState{}
	for _, configMap := range listed {
		stored[configMap.Name] = configMap
	}
	for _, node := range nodes {
		if states[node.Name], err = decodeState(stored[getStateName(node)]); err != nil {
			return nil, err
		}
	}
	return states, nil
}

// saveState writes without a resource version, since the lock excludes other writers.
func (r *Rollout) saveState(ctx context.Context, node *corev1.Node, state *nodeState) error {
	state.Version = stateFormat.Version
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	configMaps := r.API.ConfigMaps(metav1.NamespaceSystem)
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: getStateName(node), Labels: map[string]string{stateLabel: ""},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Data: map[string]string{stateKey: string(data)},
	}
	if _, err = configMaps.Update(ctx, stored.Name, stored); apierrors.IsNotFound(err) {
		_, err = configMaps.Create(ctx, stored)
	}
	return err
}

// importLegacyAnnotations converts the updates that the first release stored in upgradingAnnotation. The node may have
// written that annotation, so the update changes no label or taint, and a worker's update delays the run only briefly.
func (r *Rollout) importLegacyAnnotations(ctx context.Context, nodes []*corev1.Node) error {
	for _, node := range nodes {
		var annotated pendingUpdate
		if json.Unmarshal([]byte(node.Annotations[upgradingAnnotation]), &annotated) != nil {
			continue
		}
		timeout := rebootDetectionTimeout
		if describeNode(node).isMember() {
			timeout = r.getBootResultTimeout()
		}
		err := r.updateNode(ctx, node.Name, func(_ *corev1.Node, state *nodeState) {
			if state.Pending == nil {
				state.Pending = &pendingUpdate{
					Cordoned: annotated.Cordoned, FromBootID: annotated.FromBootID, ToReleaseID: annotated.ToReleaseID,
					Deadline: time.Now().Add(timeout),
				}
			}
		})
		if err := r.recordFailure(ctx, describeNode(node), err); err != nil {
			return err
		}
	}
	return nil
}
