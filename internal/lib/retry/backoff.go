package retry

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Backoff returns the nominal delay after a failure.
type Backoff func(Failure) time.Duration

// Delay returns the delay after a failure, with jitter.
func (b Backoff) Delay(f Failure) time.Duration { return wait.Jitter(b(f)*4/5, jitterFactor) }

// Constant always waits for the same interval.
func Constant(interval time.Duration) Backoff {
	return func(Failure) time.Duration { return interval }
}

// Exponential starts at initial, and doubles the delay after each failure until it reaches limit.
func Exponential(initial, limit time.Duration) Backoff {
	return func(f Failure) time.Duration {
		delay := initial
		for attempt := 1; attempt < f.Attempt && delay < limit; attempt++ {
			delay *= 2
		}
		return min(delay, limit)
	}
}

// Adaptive is for polling a server that may be starting or overloaded. It retries after 100 ms at first. The delay grows
// with the duration of the outage and with the server's latency, so that the retries do not starve a slow server.
func Adaptive() Backoff {
	const (
		minDelay = 100 * time.Millisecond
		// maxDelay applies after an attempt that failed within connectTimeout, and maxSlowDelay after a longer one.
		maxDelay, maxSlowDelay = 2 * time.Second, 30 * time.Second
		connectTimeout         = 10 * time.Second
	)
	return func(f Failure) time.Duration {
		limit := min(max(f.Latency-connectTimeout, maxDelay), maxSlowDelay)
		return min(max(f.Elapsed/300, 20*f.Latency, minDelay), limit)
	}
}
