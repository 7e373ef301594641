//go:build lab && linux

package vnet

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestLinuxGuestAutoconfiguration(t *testing.T) {
	n, guest := newNetwork(t), netns.New(t)
	testutil.Must(guest.Command("sysctl", "net.ipv6.conf.default.accept_dad=0", "net.ipv6.conf.default.router_solicitation_delay=0").Output())
	n.Attach(guest.CreateTap("eth0"), netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("2001:db8::11"))

	script := filepath.Join(t.TempDir(), "script")
	testutil.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\necho $1 $ip/$mask $router $dns\n"), 0o700))
	out, err := guest.Command("busybox", "udhcpc", "-fqn", "-i", "eth0", "-s", script).CombinedOutput()
	if expected := "bound 192.0.2.11/24 192.0.2.1 192.0.2.1"; !strings.Contains(string(out), expected) {
		t.Errorf("DHCP: %v\n%s\nexpected %s", err, out, expected)
	}
	policy := retry.Policy{Backoff: retry.Constant(20 * time.Millisecond), Timeout: time.Minute}
	testutil.NoError(t, policy.Do(t.Context(), func() error {
		routes := string(testutil.Must(guest.Command("ip", "-6", "route").Output()))
		if !strings.Contains(routes, "2001:db8::/64 dev eth0") || !strings.Contains(routes, "default via fe80::1") {
			return fmt.Errorf("the router's advertisement resulted in the routes:\n%s", routes)
		}
		return nil
	}))
}
