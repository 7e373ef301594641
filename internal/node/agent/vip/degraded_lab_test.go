//go:build lab && linux

package vip

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/netns"
)

// runWithoutRawSockets runs f on the calling thread, which must be locked, without CAP_NET_RAW.
func runWithoutRawSockets(f func() error) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var original [2]unix.CapUserData
	if err := unix.Capget(&header, &original[0]); err != nil {
		return err
	}
	reduced := original
	reduced[0].Effective &^= 1 << unix.CAP_NET_RAW
	if err := unix.Capset(&header, &reduced[0]); err != nil {
		return err
	}
	return errors.Join(f(), unix.Capset(&header, &original[0]))
}

func TestDegradedMachineRetainsVIP(t *testing.T) {
	api := kubetest.Start(t)
	for name, c := range map[string]struct {
		writeLatency time.Duration
		wrap         func(func() error) error
	}{
		"failing ARP send": {0, runWithoutRawSockets},
		"slow API server":  {4 * time.Second, func(f func() error) error { return f() }},
	} {
		t.Run(name, func(t *testing.T) {
			machine := netns.NewSegment(t).AddHost("52:54:00:00:00:0b")
			machine.AddAddress("eth0", "192.0.2.11/24")
			client := api.Intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
				if request.Method == http.MethodPut {
					retry.Sleep(request.Context(), c.writeLatency)
				}
				return next.RoundTrip(request)
			})
			ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
			done := make(chan error, 1)
			go func() {
				defer cancel()
				done <- machine.Do(func() error {
					return c.wrap(func() error {
						return Run(ctx, client, "cp1", netip.MustParseAddr("192.0.2.10"), []netip.Addr{netip.MustParseAddr("192.0.2.11")})
					})
				})
			}()
			const expectedSamples = 10
			samples := 0
			for samples < expectedSamples && retry.Sleep(ctx, 200*time.Millisecond) {
				if strings.Contains(runIPCommand(t, machine.Namespace, "address"), "192.0.2.10/") {
					samples++
				}
			}
			cancel()
			if err := <-done; err != nil || samples < expectedSamples {
				t.Errorf("the VIP was present in %d samples, expected %d: %v", samples, expectedSamples, err)
			}
		})
	}
}
