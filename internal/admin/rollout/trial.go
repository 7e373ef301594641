package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// rebootDetectionTimeout is well above the time for which a Node remains Ready after its machine has stopped.
const rebootDetectionTimeout = 3 * time.Minute

// errNoReboot means that the reboot request never arrived.
var errNoReboot = errors.New("the machine did not reboot")

// getBootResultTimeout allows for a trial boot that fails, and for the previous slot to boot.
func (r *Rollout) getBootResultTimeout() time.Duration { return 2*r.TrialTimeout + 2*apiRetryTimeout }

// resumeUpdates completes the node updates that an interrupted run started. A worker's error is added to r.failures.
func (r *Rollout) resumeUpdates(ctx context.Context, importAnnotations bool) error {
	nodes, err := r.API.Nodes().List(ctx)
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	if importAnnotations {
		if err := r.importLegacyAnnotations(ctx, nodes); err != nil {
			return err
		}
	}
	states, err := r.listStates(ctx, nodes)
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(n *corev1.Node) bool { return states[n.Name].Pending == nil })
	return runConcurrently(nodes, func(n *corev1.Node) error {
		r.Progress.Printf("%s: resuming an interrupted upgrade", n.Name)
		_, err := r.waitForBootResult(ctx, n.Name)
		return r.recordFailure(ctx, describeNode(n), err)
	})
}

// waitForBootResult waits until the node runs a committed slot, new or previous, and then ends its update. rebooted is false unless
// the node has reported a new boot ID.
func (r *Rollout) waitForBootResult(ctx context.Context, name string) (rebooted bool, err error) {
	var state *nodeState
	// The API may be down for as long as the node is.
	err = retryWithTimeout(ctx, r.getBootResultTimeout(), func() error {
		host, err := r.API.Nodes().Get(ctx, name)
		if err == nil {
			state, err = r.loadState(ctx, host)
		}
		return permanentIf(apierrors.IsNotFound(err), err)
	})
	if err != nil {
		return false, fmt.Errorf("read the node's upgrade state: %w", err)
	}
	pending := state.Pending
	if pending == nil || pending.FromBootID == "" {
		return false, r.finishUpdate(ctx, name, false)
	}

	var status *slotupdate.Status
	lastIncompleteAt := time.Now()
	err = retryWithTimeout(ctx, max(time.Until(pending.Deadline).Round(time.Second), 0), func() error {
		host, err := r.API.Nodes().Get(ctx, name)
		if err == nil {
			status = getCurrentStatus(host)
			err = checkBootComplete(host, status)
		}
		if err != nil {
			lastIncompleteAt = time.Now()
			return permanentIf(apierrors.IsNotFound(err), err)
		}
		if status.BootID == pending.FromBootID && time.Since(lastIncompleteAt) < rebootDetectionTimeout && time.Now().Before(pending.Deadline) {
			return errNoReboot
		}
		return nil
	})
	switch {
	case ctx.Err() != nil:
		return false, fmt.Errorf("%w; the node completes its trial boot unattended", context.Cause(ctx))
	case err != nil:
		return false, fmt.Errorf("the node has not recovered (%w). A reset boots its previous slot; "+
			"if it is permanently lost, delete its Node", err)
	case status.BootID == pending.FromBootID:
		return false, r.finishUpdate(ctx, name, false)
	case status.Running.ID() != pending.ToReleaseID:
		return true, errors.Join(r.finishUpdate(ctx, name, false),
			fmt.Errorf("the trial failed, and the node fell back to its previous slot: %s", r.describeTrialFailure(ctx, name, status.Inactive)))
	}
	if err := r.finishUpdate(ctx, name, true); err != nil {
		return true, err
	}
	r.Progress.Printf("%s: healthy with Kubernetes %s", name, sanitizeText(status.Running.Kubernetes))
	return true, nil
}

func checkBootComplete(host *corev1.Node, status *slotupdate.Status) error {
	switch ready, reason := kubeobject.IsNodeReady(host); {
	case !ready:
		return fmt.Errorf("it is not Ready: %s", sanitizeText(reason))
	case status == nil:
		return errors.New("its agent has not reported")
	case status.OnTrial:
		return errors.New("its trial boot is in progress")
	}
	return nil
}

// describeTrialFailure returns the reason why the trial boot of the now inactive slot failed.
func (r *Rollout) describeTrialFailure(ctx context.Context, name string, tried *slotupdate.Slot) string {
	switch {
	case tried == nil || !tried.Tried:
		return "the machine rebooted before the trial was set up"
	case tried.LastHealthError != "":
		return sanitizeText(tried.LastHealthError)
	}
	executor := &nodeExecutor{Rollout: r, node: name}
	defer executor.deletePod()
	if err := executor.sendWithRetry(ctx, slotupdate.Request{Operation: slotupdate.OperationVerify, Slot: *tried}); retry.IsPermanent(err) {
		return "the slot never started its services: " + err.Error()
	} else if err != nil {
		return "the slot never started its services, and verifying it failed: " + sanitizeText(err.Error())
	}
	return "the slot never started its services: its kernel did not load, it panicked or hung, or its config could not be applied. " +
		"The machine's console shows the cause"
}
