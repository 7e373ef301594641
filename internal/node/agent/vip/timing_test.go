package vip

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTimingAdaptsToAnyLatencyAndRecovers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		latency := time.Duration(rapid.IntRange(1, 180_000).Draw(t, "latency in ms")) * time.Millisecond
		var adaptive timing
		for range 30 {
			adaptive.observeAttempt(min(latency, adaptive.attemptTimeout()))
		}
		lifetime := adaptive.addressLifetime()
		if interval := adaptive.observeAttempt(latency); latency >= adaptive.attemptTimeout() || interval+latency > lifetime {
			t.Fatalf("timeout %s, interval %s: the address with lifetime %s expires between renewals", adaptive.attemptTimeout(), interval, lifetime)
		}
		if written := adaptive.leaseDuration().Truncate(time.Second); written <= adaptive.addressLifetime()+time.Second {
			t.Fatalf("the Lease's duration %s does not exceed the address's lifetime %s", written, adaptive.addressLifetime())
		}
		for range 40 {
			adaptive.observeAttempt(10 * time.Millisecond)
		}
		if actual := adaptive.leaseDuration(); actual != 8*time.Second {
			t.Fatalf("after recovery the Lease lasts %s, expected 8s", actual)
		}
	})
}
