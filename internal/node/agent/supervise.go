package agent

import (
	"context"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const minRestartDelay, maxRestartDelay = time.Second, time.Minute

// superviseController runs controller until it returns nil or ctx ends. After an error it restarts only that
// controller, with a backoff that resets once a run has lasted longer than maxRestartDelay.
func superviseController(ctx context.Context, name string, controller func(context.Context) error) {
	backoff := retry.Exponential(minRestartDelay, maxRestartDelay)
	for attempt := 1; ; attempt++ {
		started := time.Now()
		err := controller(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if time.Since(started) > maxRestartDelay {
			attempt = 1
		}
		delay := backoff.Delay(retry.Failure{Attempt: attempt})
		console.Printf(console.ControllerRestarting, "the %s controller failed; restarting it in %s: %v", name, delay.Round(time.Second), err)
		if !retry.Sleep(ctx, delay) {
			return
		}
	}
}
