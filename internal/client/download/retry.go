package download

import (
	"context"
	"errors"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

const (
	initialRetryDelay = 250 * time.Millisecond
	// The limit is low, so that a network that has just come up is detected soon.
	maxRetryDelay = 5 * time.Second
	// A missing or corrupt file needs an operator's action, and each attempt may transfer the entire file again.
	maxPermanentRetryDelay = 5 * time.Minute
)

// permanentError marks an error that a retry is unlikely to resolve.
type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Retry calls operation with exponential backoff until it succeeds, c.Attempts is reached, or ctx ends.
func (c Client) Retry(ctx context.Context, operation func() error) error {
	var lastLogged string
	policy := retry.Policy{Backoff: newBackoff(), MaxAttempts: c.Attempts, OnFailure: func(f retry.Failure) {
		if c.Log != nil && f.Err.Error() != lastLogged {
			lastLogged = f.Err.Error()
			c.Log("%s; retrying", lastLogged)
		}
	}}
	return policy.Do(ctx, func() error {
		err := operation()
		if c.Attempts > 0 && isPermanent(err) {
			return retry.Permanent(err)
		}
		return err
	})
}

func isPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

// newBackoff doubles the previous delay instead of deriving it from the attempt count, so that the first permanent error after a
// long outage is retried soon.
func newBackoff() retry.Backoff {
	delay := initialRetryDelay / 2
	return func(f retry.Failure) time.Duration {
		limit := maxRetryDelay
		if isPermanent(f.Err) {
			limit = maxPermanentRetryDelay
		}
		delay = min(2*delay, limit)
		return delay
	}
}
