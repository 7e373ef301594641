// Package retry repeats operations with jittered delays.
package retry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// jitterFactor spreads each delay evenly between 0.8 and 1.2 times its nominal value.
const jitterFactor = 0.5

// Failure describes a failed attempt.
type Failure struct {
	// Attempt counts from 1.
	Attempt int
	// Elapsed is the time since the first attempt started, and Latency the duration of this attempt.
	Elapsed, Latency time.Duration
	Err              error
}

// Policy specifies the backoff and the limits for retrying an operation.
type Policy struct {
	Backoff Backoff
	// MaxAttempts is unlimited when it is zero.
	MaxAttempts int
	// Timeout is unlimited when it is zero. It is checked after each attempt, and does not interrupt one.
	Timeout time.Duration
	// OnFailure, if set, is called before each delay.
	OnFailure func(Failure)
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that Do returns without retrying. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether err is, or wraps, a result of Permanent.
func IsPermanent(err error) bool {
	_, permanent := errors.AsType[permanentError](err)
	return permanent
}

// Do calls operation until it succeeds, returns a permanent error, or reaches a limit of the policy, and returns its
// last error. If ctx ends first, the error wraps both the context's cause and the last error of the operation.
func (p Policy) Do(ctx context.Context, operation func() error) error {
	var last Failure
	start := time.Now()
	delay := wait.DelayFunc(func() time.Duration { return p.Backoff.Delay(last) })
	finished := false
	_ = delay.Until(ctx, true, true, func(context.Context) (bool, error) { // The only error is that ctx has ended.
		attemptStart := time.Now()
		err := operation()
		if err != nil && last.Err != nil && ctx.Err() != nil {
			// The error of an interrupted attempt is less informative than the previous error.
			return true, nil //nolint:nilerr // last.Err is returned below.
		}
		last = Failure{Attempt: last.Attempt + 1, Elapsed: time.Since(start), Latency: time.Since(attemptStart), Err: err}
		finished = err == nil || IsPermanent(err) || last.Attempt == p.MaxAttempts || p.Timeout > 0 && last.Elapsed >= p.Timeout
		if !finished && p.OnFailure != nil && ctx.Err() == nil {
			p.OnFailure(last)
		}
		return finished, nil
	})
	if finished {
		return last.Err
	}
	return fmt.Errorf("%w; last error: %w", context.Cause(ctx), last.Err)
}

// Every calls task now, and again about one interval after each call returns, until ctx ends.
func Every(ctx context.Context, interval time.Duration, task func()) {
	wait.JitterUntilWithContext(ctx, func(context.Context) { task() }, interval*4/5, jitterFactor, true)
}

// Sleep waits for exactly the given duration. It returns false if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
