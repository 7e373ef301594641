// Package await waits for the dependencies of a boot, and logs those that are slow.
package await

import (
	"context"
	"fmt"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// initialLogDelay is the delay before a wait is first logged. It doubles with every line, to limit console output.
const initialLogDelay = 30 * time.Second

// Until calls check until it returns nil or ctx ends. subject names the dependency in log lines and in the error.
func Until(ctx context.Context, subject string, check func() error) error {
	logThreshold := initialLogDelay
	policy := retry.Policy{Backoff: retry.Adaptive(), OnFailure: func(f retry.Failure) {
		if f.Elapsed > logThreshold {
			console.Printf(console.Waiting, "waiting for %s: %v", subject, f.Err)
			logThreshold = 2 * f.Elapsed
		}
	}}
	var lastErr error
	if policy.Do(ctx, func() error { lastErr = check(); return lastErr }) != nil {
		return fmt.Errorf("wait for %s: %w", subject, lastErr)
	}
	return nil
}

// APIReady returns once the kubeconfig and the files that it references exist, and its server is ready.
func APIReady(ctx context.Context, kubeconfig string) error {
	var client *kube.Client
	err := Until(ctx, "a credential", func() (err error) {
		client, err = kube.Open(kubeconfig)
		return err
	})
	if err != nil {
		return err
	}
	return Until(ctx, "the API at "+client.Server(), func() error { return client.CheckReady(ctx) })
}
