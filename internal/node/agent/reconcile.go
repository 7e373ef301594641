package agent

import (
	"context"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	// resyncInterval is the maximum time between two reconciliations of a controller.
	resyncInterval = 5 * time.Second
	// A controller's error is logged once it has persisted for errorLogDelay, and then at doubling intervals.
	errorLogDelay = 15 * time.Second
)

// triggers contains the channels that trigger another reconciliation when they are closed.
type triggers [3]<-chan struct{}

// runReconcileLoop calls reconcile whenever one of its triggers fires, and retries with backoff after an error, until ctx ends.
func runReconcileLoop(ctx context.Context, operation string, reconcile func() (triggers, error)) error {
	for lastSuccess, logThreshold := time.Now(), errorLogDelay; ; {
		start := time.Now()
		changed, err := reconcile()
		next := resyncInterval
		if err == nil {
			lastSuccess, logThreshold = time.Now(), errorLogDelay
		} else {
			next = retry.Adaptive().Delay(retry.Failure{Elapsed: time.Since(lastSuccess), Latency: time.Since(start)})
			if time.Since(lastSuccess) > logThreshold {
				console.Printf(console.ReconcileFailed, "cannot %s: %v", operation, err)
				logThreshold = 2 * time.Since(lastSuccess)
			}
		}
		// A large cluster changes constantly, so a delay as long as the reconciliation took limits the load.
		minDelay := min(time.Since(start), 100*time.Millisecond)
		if err != nil {
			// A change must not shorten the backoff.
			minDelay, next = next, 0
		}
		retry.Sleep(ctx, minDelay)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed[0]:
		case <-changed[1]:
		case <-changed[2]:
		case <-time.After(next):
		}
	}
}
