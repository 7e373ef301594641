package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errUnavailable = errors.New("unavailable")

func TestDoStopsAtEachLimit(t *testing.T) {
	second := Constant(time.Second)
	for name, c := range map[string]struct {
		policy                   Policy
		result                   func(attempt int) error
		minAttempts, maxAttempts int
		expected                 error
	}{
		"success": {Policy{Backoff: second}, func(attempt int) error {
			if attempt == 4 {
				return nil
			}
			return errUnavailable
		}, 4, 4, nil},
		"permanent error": {Policy{Backoff: second}, func(int) error { return Permanent(errUnavailable) }, 1, 1, errUnavailable},
		"attempts":        {Policy{Backoff: second, MaxAttempts: 3}, func(int) error { return errUnavailable }, 3, 3, errUnavailable},
		"timeout":         {Policy{Backoff: second, Timeout: 12 * time.Second}, func(int) error { return errUnavailable }, 11, 16, errUnavailable},
	} {
		synctest.Test(t, func(t *testing.T) {
			attempts := 0
			err := c.policy.Do(t.Context(), func() error {
				attempts++
				return c.result(attempts)
			})
			if !errors.Is(err, c.expected) || attempts < c.minAttempts || attempts > c.maxAttempts {
				t.Errorf("%s: got %v after %d attempts, expected %v after %d to %d", name, err, attempts, c.expected, c.minAttempts, c.maxAttempts)
			}
		})
	}
}

func TestDoReportsCancellationWithLastCompleteFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		failures := 0
		err := Policy{Backoff: Constant(time.Second), OnFailure: func(Failure) { failures++ }}.Do(ctx, func() error {
			if failures < 2 {
				return errUnavailable
			}
			<-ctx.Done()
			return errors.New("interrupted")
		})
		if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errUnavailable) || failures != 2 {
			t.Errorf("got %v after %d failures, expected the deadline and %v after 2", err, failures, errUnavailable)
		}
	})
}

func TestDoDelaysByBackoffWithJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts []time.Time
		_ = Policy{Backoff: Exponential(time.Second, 5*time.Second), MaxAttempts: 8}.Do(t.Context(), func() error {
			starts = append(starts, time.Now())
			return errUnavailable
		})
		var delays []time.Duration
		for i, seconds := range []time.Duration{1, 2, 4, 5, 5, 5, 5} {
			delays = append(delays, starts[i+1].Sub(starts[i]))
			if nominal := seconds * time.Second; delays[i] < nominal*4/5 || delays[i] > nominal*6/5 {
				t.Errorf("delay %d is %s, expected %s within 20%%", i, delays[i], nominal)
			}
		}
		if len(slices.Compact(delays[3:])) == 1 {
			t.Errorf("the delays %v have no jitter", delays)
		}
	})
}

func TestAdaptiveGrowsWithOutageAndLatency(t *testing.T) {
	for failure, expected := range map[Failure]time.Duration{
		{Elapsed: time.Second, Latency: time.Millisecond}:      100 * time.Millisecond,
		{Elapsed: 5 * time.Minute, Latency: time.Millisecond}:  time.Second,
		{Elapsed: time.Hour, Latency: time.Millisecond}:        2 * time.Second,
		{Elapsed: time.Second, Latency: 50 * time.Millisecond}: time.Second,
		{Elapsed: time.Minute, Latency: time.Minute}:           30 * time.Second,
	} {
		if actual := Adaptive()(failure); actual != expected {
			t.Errorf("after %+v the delay is %s, expected %s", failure, actual, expected)
		}
	}
}
