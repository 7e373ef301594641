package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// runBatches calls update for each step, and returns the number of successes. It stops at a member's failure, or once
// minBlockingWorkers workers have failed. Workers are updated one at a time until one has succeeded.
func (r *Rollout) runBatches(ctx context.Context, batches [][]Step, update func(context.Context, Step) error) (changedCount int, err error) {
	var hasWorkerSucceeded bool
	var failedWorkerCount int
	for index := 0; index < len(batches); index++ {
		if batch := batches[index]; len(batch) > 1 && !hasWorkerSucceeded {
			batches = slices.Replace(slices.Clone(batches), index, index+1, batch[:1], batch[1:])
		}
		r.Progress.StartStep("Batch %d of %d", index+1, len(batches))
		err := runConcurrently(batches[index], func(s Step) error { return r.recordFailure(ctx, s.Node, update(ctx, s)) })
		for _, s := range batches[index] {
			if failure := r.failures[s.Name]; failure == nil {
				changedCount, hasWorkerSucceeded = changedCount+1, hasWorkerSucceeded || !s.isMember()
			} else if !errors.Is(failure, errWrongCredential) {
				failedWorkerCount++
			}
		}
		if err == nil && failedWorkerCount >= minBlockingWorkers {
			err = fmt.Errorf("%d workers have failed", failedWorkerCount)
		}
		if err != nil {
			return 0, fmt.Errorf("%w\nThe rollout stopped in batch %d of %d. Run the command again to continue, or with --rollback to roll back",
				err, index+1, len(batches))
		}
	}
	return changedCount, nil
}

// recordFailure returns a node's error if it must stop the run, and otherwise adds it to r.failures.
// A Node without a member's credential is not a member, regardless of its labels.
func (r *Rollout) recordFailure(ctx context.Context, n Node, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", n.Name, err)
	if ctx.Err() != nil || n.isMember() && !errors.Is(err, errWrongCredential) {
		return err
	}
	r.Progress.Printf("%s", sanitizeText(err.Error()))
	r.failuresMutex.Lock()
	defer r.failuresMutex.Unlock()
	r.failures[n.Name] = err
	return nil
}

func (r *Rollout) joinFailures() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(r.failures)) {
		errs = append(errs, r.failures[name])
	}
	return errors.Join(errs...)
}
