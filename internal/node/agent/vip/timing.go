package vip

import "time"

const (
	// minAttemptInterval is the shortest time between the starts of two attempts.
	minAttemptInterval = time.Second
	// maxIdleTime is the longest time between the end of one attempt and the start of the next.
	maxIdleTime = 5 * time.Second
	// The attempt timeout stays at its minimum while the API server responds in under half of that.
	minAttemptTimeout = 3 * time.Second
	maxAttemptTimeout = 4 * time.Minute
	// timeoutsBeforeGrowth keeps an etcd election, during which requests hang, from delaying a failover.
	timeoutsBeforeGrowth = 3
	// expiryMargin separates the address's expiry from the Lease's. The kernel's timer may be a second late.
	expiryMargin = 2 * time.Second
)

// timing scales the election's durations to the latency of the local API server. With fixed ones a slow
// machine would abandon every renewal, and never hold the address.
type timing struct {
	// extension is added to minAttemptTimeout.
	extension           time.Duration
	consecutiveTimeouts int
}

func (t *timing) attemptTimeout() time.Duration { return minAttemptTimeout + t.extension }

// addressLifetime counts from the start of the attempt that wrote leaseDuration.
func (t *timing) addressLifetime() time.Duration { return 2 * t.attemptTimeout() }

func (t *timing) leaseDuration() time.Duration { return t.addressLifetime() + expiryMargin }

// observeAttempt adapts the timeout to an attempt's latency, and returns the time from that attempt's start
// to the next one's.
func (t *timing) observeAttempt(latency time.Duration) time.Duration {
	timeout := t.attemptTimeout()
	interval := max(minAttemptInterval, min(2*latency, latency+maxIdleTime, timeout))
	if latency < timeout {
		t.consecutiveTimeouts, timeout = 0, max(2*latency, timeout*9/10)
	} else if t.consecutiveTimeouts++; t.consecutiveTimeouts == timeoutsBeforeGrowth {
		t.consecutiveTimeouts, timeout = 0, 2*timeout
	}
	t.extension = min(max(timeout, minAttemptTimeout), maxAttemptTimeout).Truncate(time.Second) - minAttemptTimeout
	return interval
}
