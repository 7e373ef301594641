package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/image"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

// Rollout is one run of kubekiln upgrade.
type Rollout struct {
	Project *project.Project
	API     *kube.Client
	Builder *image.Builder
	// Out receives the plan and the result, and Progress the steps between them.
	Out      io.Writer
	Progress *progress.Reporter

	// Rollback undoes the latest rollout.
	Rollback bool
	DryRun   bool
	// Parallel is the parameter of Plan.SplitIntoBatches.
	Parallel int
	// TrialTimeout bounds the time for a node to become healthy, and DrainTimeout the eviction of its pods.
	TrialTimeout, DrainTimeout time.Duration
	// AllowOutage permits the upgrade of a cluster that is too small to keep its API available.
	AllowOutage bool
	// SnapshotPath is the file for etcd's snapshot. If it is empty, the snapshot is saved in SnapshotDirectory.
	SnapshotPath string

	// targets is keyed by node name. systemIDs and systemErrors are keyed by architecture.
	targets      map[string]project.Target
	systemIDs    map[string]string
	systemErrors map[string]error
	// number is the sequence number of this rollout, or 0 for a rollback, which undoes the rollout rollbackNumber.
	number, rollbackNumber int

	// failures has, by node name, the errors that did not stop the rollout.
	failures      map[string]error
	failuresMutex sync.Mutex
}

// Run prints the plan and executes it. It can be interrupted at any point and run again.
func (r *Rollout) Run(ctx context.Context) error {
	defer r.Progress.FinishStep()
	r.systemIDs, r.systemErrors, r.failures = map[string]string{}, map[string]error{}, map[string]error{}
	if r.DryRun {
		recorded, err := readHistory(ctx, r.API)
		if err == nil {
			_, _, err = r.computePlan(ctx, recorded)
		}
		return err
	}
	ctx, lock, err := acquireLock(ctx, r.API, r.Progress)
	if err != nil {
		return err
	}
	defer lock.release()
	err = r.runLocked(ctx, lock)
	return errors.Join(r.joinFailures(), err, lock.checkOwnership())
}

func (r *Rollout) runLocked(ctx context.Context, lock *leaseLock) error {
	if err := errors.Join(r.resumeUpdates(ctx, lock.history.hasLegacyAnnotations), r.deleteStalePods(ctx)); err != nil {
		return err
	}
	p, states, err := r.computePlan(ctx, lock.history)
	if err != nil {
		return err
	}
	if outage := r.describeOutage(p); outage != "" && !r.AllowOutage {
		return fmt.Errorf("%s. Pass --allow-outage to continue anyway", outage)
	}
	if err := r.executePlan(ctx, p, lock, states); err != nil {
		return err
	}
	if waiting := p.ListNames(Wait); len(waiting) > 0 {
		return fmt.Errorf("the rollout is incomplete: %s must wait, for the reasons in the plan. Run this command again afterwards", strings.Join(waiting, ", "))
	}
	if len(r.failures) > 0 {
		return errors.New("the rollout is incomplete: the nodes above have not changed. Run the command again to retry, or with --rollback to roll back")
	}
	lock.history.unfinished = 0
	return lock.saveHistory(ctx)
}

// computePlan prints the plan, and returns it with each node's state.
func (r *Rollout) computePlan(ctx context.Context, recorded history) (Plan, map[string]*nodeState, error) {
	listed, err := r.API.Nodes().List(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("list the nodes: %w", err)
	}
	states, err := r.listStates(ctx, listed)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := r.collectNodeStates(ctx, listed)
	if err != nil {
		return nil, nil, err
	}
	var p Plan
	if r.Rollback {
		r.rollbackNumber = recorded.getRollbackNumber(nodes)
		p, err = PlanRollback(nodes, r.rollbackNumber)
	} else {
		p, err = PlanUpgrade(nodes)
	}
	if err != nil {
		return nil, nil, err
	}
	r.Progress.FinishStep()
	if err := p.Print(r.Out, r.Parallel); err != nil {
		return nil, nil, err
	}
	for _, node := range listed {
		if states[node.Name].Pending != nil {
			fmt.Fprintf(r.Out, "%s has an interrupted upgrade, which a run without --dry-run completes first.\n", node.Name)
		}
	}
	if replaced := p.ListNames(Replace); len(replaced) > 0 {
		fmt.Fprintf(r.Out, "Replace these machines yourself, in this order, and those of the control plane and etcd one at a time: %s.\n",
			strings.Join(replaced, ", "))
	}
	if outage := r.describeOutage(p); outage != "" {
		fmt.Fprintf(r.Out, "Note: %s.\n", outage)
	}
	if len(p.SplitIntoBatches(r.Parallel)) == 0 {
		fmt.Fprintln(r.Out, "No node changes in place.")
	}
	return p, states, nil
}

// describeOutage returns the reason why p makes the API temporarily unavailable, or "" if it does not.
func (r *Rollout) describeOutage(p Plan) string {
	c := r.Project.Cluster
	if members := len(c.ListEtcdMembers()); members < 3 && p.hasInPlaceStep(Step.runsEtcd) {
		return fmt.Sprintf("etcd loses its quorum while a member restarts, since it has only %d, and the API is down meanwhile", members)
	}
	if len(c.ListNodesByRole(cluster.RoleControlPlane)) == 1 && p.hasInPlaceStep(func(s Step) bool { return s.Role == cluster.RoleControlPlane }) {
		return "the API is down while the only control plane restarts"
	}
	return ""
}

func (r *Rollout) executePlan(ctx context.Context, p Plan, lock *leaseLock, states map[string]*nodeState) error {
	batches := p.SplitIntoBatches(r.Parallel)
	if len(batches) == 0 {
		return nil
	}
	if p.hasInPlaceStep(Step.isMember) {
		if err := r.saveSnapshot(ctx); err != nil {
			return err
		}
	}
	if r.Rollback {
		lock.history.latest, lock.history.unfinished = r.rollbackNumber, 0
	} else {
		digest, err := r.computeTargetDigest()
		if err != nil {
			return err
		}
		r.number = lock.history.startRollout(p, states, digest)
	}
	if err := lock.saveHistory(ctx); err != nil {
		return err
	}
	changedCount, err := r.runBatches(ctx, batches, r.executeStep)
	if err != nil {
		return err
	}
	r.Progress.FinishStep()
	fmt.Fprintf(r.Out, "Nodes changed in place: %d.\n", changedCount)
	return nil
}

// runConcurrently calls operation for all items concurrently and joins the errors. A failure does not cancel the other calls.
func runConcurrently[T any](items []T, operation func(T) error) error {
	errs := make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { errs[i] = operation(item) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// retryWithTimeout calls operation until it returns nil or a permanent error, or timeout expires. The API is intermittently
// unavailable during a rollout, so every API call is retried this way.
func retryWithTimeout(ctx context.Context, timeout time.Duration, operation func() error) error {
	// A timeout of 0 allows one attempt here, and is unlimited in a Policy.
	err := retry.Policy{Backoff: retry.Constant(time.Second), Timeout: max(timeout, time.Nanosecond)}.Do(ctx, operation)
	switch {
	case err == nil || retry.IsPermanent(err):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("after %s: %w", timeout, err)
}

// apiRetryTimeout bounds the retries of an operation that takes seconds in a healthy cluster.
const apiRetryTimeout = 5 * time.Minute
