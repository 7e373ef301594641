//go:build lab && linux

package prepare

import (
	"context"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/netns"
)

// runInUTSNamespace calls Run in a new UTS namespace, and returns the resulting hostname.
func runInUTSNamespace(ctx context.Context, machine *netns.Host, root host.Root, n *config.Node) (hostname string, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread stays locked, so it exits with the goroutine, which destroys the namespace.
		runtime.LockOSThread()
		if err = unix.Unshare(unix.CLONE_NEWUTS); err != nil {
			return
		}
		if err = unix.Sethostname([]byte("localhost")); err != nil {
			return
		}
		err = machine.Do(func() error { return Run(ctx, root, n) })
		var names unix.Utsname
		_ = unix.Uname(&names)
		hostname = unix.ByteSliceToString(names.Nodename[:])
	}()
	<-done
	return hostname, err
}

func TestRunPreparesUnnamedMachine(t *testing.T) {
	prefixes := func(a, b string) []netip.Prefix {
		return []netip.Prefix{netip.MustParsePrefix(a), netip.MustParsePrefix(b)}
	}
	n := &config.Node{
		Role: "worker", Platform: cluster.PlatformMetal,
		NodeRanges: prefixes("192.0.2.0/24", "2001:db8::/64"), ServiceRanges: prefixes("fd00:96::/108", "10.96.0.0/12"),
		APIServers: []netip.Addr{netip.MustParseAddr("2001:db8::11")}, WaitFor: []string{"192.0.2.50:5000"},
	}
	root := host.Root(t.TempDir())
	segment := netns.NewSegment(t)
	segment.AddAddress(netns.Bridge, "192.0.2.50/24")
	machine := segment.AddHost("52:54:00:12:34:21")
	assertBlocksOn := func(expected string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		if _, err := runInUTSNamespace(ctx, machine, root, n); err == nil || !strings.Contains(err.Error(), expected) {
			t.Fatalf("got %v, expected an error containing %q", err, expected)
		}
	}

	machine.AddAddress("eth0", "198.51.100.7/24")
	machine.AddAddress("eth0", "192.0.2.21/24")
	machine.RunIP("address add 2001:db8::10/128 dev eth0 nodad preferred_lft 0")
	assertBlocksOn("network.nodes requires an address in [2001:db8::/64]")
	machine.AddAddress("eth0", "2001:db8::21/64")
	assertBlocksOn("192.0.2.50:5000 (waitFor)")
	segment.Listen("192.0.2.50:5000")

	// The name persists across a MAC address change.
	machine.RunIP("link set eth0 address 52:54:00:12:34:99")
	segment.RunIP("neighbour flush all")
	if hostname, err := runInUTSNamespace(t.Context(), machine, root, n); err != nil || hostname != "worker-525400123421" {
		t.Fatalf("got hostname %q, %v; expected worker-525400123421", hostname, err)
	}
	for path, expected := range map[string]string{
		config.EnvFile:    "NODE_NAME=worker-525400123421\nNODE_IP=2001:db8::21,192.0.2.21\nPROVIDER_ID=",
		"/etc/hosts":      "2001:db8::11 " + cluster.APIHostName,
		config.ResolvConf: "nameserver ",
	} {
		if actual, _ := root.Read(path); !strings.Contains(actual, expected) {
			t.Errorf("%s: got %q, expected it to contain %q", path, actual, expected)
		}
	}
}
