//go:build lab && linux

package vip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/util/connrotation"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func runIPCommand(t *testing.T, ns *netns.Namespace, args ...string) string {
	out, err := ns.Command("ip", args...).Output()
	testutil.NoError(t, err)
	return string(out)
}

type candidate struct {
	*netns.Host
	mac     string
	apiDown atomic.Bool
	dialer  *connrotation.Dialer
	stop    func() error
}

func startCandidate(t *testing.T, api *kubetest.API, segment *netns.Segment, vip netip.Addr, nodeAddress netip.Prefix) *candidate {
	c := &candidate{mac: fmt.Sprintf("52:54:00:00:00:%02x", nodeAddress.Addr().As16()[15])}
	c.Host = segment.AddHost(c.mac)
	c.AddAddress("eth0", nodeAddress.String())
	c.dialer = connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if c.apiDown.Load() {
			return nil, errors.New("the local API server is down")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	})
	config := api.Config()
	config.Dial = c.dialer.DialContext
	client, err := kube.New(config)
	testutil.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- c.Do(func() error { return Run(ctx, client, c.mac, vip, []netip.Addr{nodeAddress.Addr()}) })
	}()
	c.stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { testutil.NoError(t, c.stop()) })
	return c
}

func TestVIPFailsOverToHealthyMachine(t *testing.T) {
	for _, subnet := range []string{"192.0.2.%d/24", "2001:db8::%d/64"} {
		address := func(n int) netip.Prefix { return netip.MustParsePrefix(fmt.Sprintf(subnet, n)) }
		vip := address(10).Addr()
		t.Run(vip.String(), func(t *testing.T) {
			t.Parallel()
			api, segment := kubetest.Start(t), netns.NewSegment(t)
			segment.AddAddress(netns.Bridge, address(50).String())
			// This host sends nothing, so only an announcement can correct its neighbor cache.
			segment.RunIP(fmt.Sprintf("neighbour add %s lladdr 52:54:00:00:00:ff nud stale dev %s", vip, netns.Bridge))
			hasVIP := func(c *candidate) bool {
				return strings.Contains(runIPCommand(t, c.Namespace, "address"), vip.String()+"/")
			}
			expectHolder := func(holder, other *candidate) {
				t.Helper()
				api.WaitUntil("the VIP at "+holder.mac, func() error {
					neighborEntry := runIPCommand(t, segment.Namespace, "neighbour", "show", vip.String())
					if !hasVIP(holder) || !strings.Contains(neighborEntry, holder.mac) {
						return fmt.Errorf("the neighbor cache has %q", neighborEntry)
					}
					return nil
				})
				if other != nil && hasVIP(other) {
					t.Fatal("two machines have the VIP")
				}
			}

			first := startCandidate(t, api, segment, vip, address(11))
			expectHolder(first, nil)
			second := startCandidate(t, api, segment, vip, address(12))
			expectHolder(first, second)
			if route := runIPCommand(t, first.Namespace, "route", "get", address(50).Addr().String()); strings.Contains(route, "src "+vip.String()) {
				t.Errorf("the holder uses the VIP as its source address: %s", route)
			}

			first.apiDown.Store(true)
			first.dialer.CloseAll()
			expectHolder(second, first)
			second.Listen(netip.AddrPortFrom(vip, 6443).String())
			conn, err := segment.Dial(t.Context(), "tcp", netip.AddrPortFrom(vip, 6443).String())
			testutil.NoError(t, err)
			conn.Close()

			testutil.NoError(t, second.stop())
			lease, err := api.Leases("kube-system").Get(t.Context(), LeaseName)
			if err != nil || hasVIP(second) || *lease.Spec.HolderIdentity != "" {
				t.Fatalf("a machine that stopped kept the address or the lease: %v, %v", lease, err)
			}
			first.apiDown.Store(false)
			expectHolder(first, second)

			// A killed agent removes nothing.
			testutil.NoError(t, first.stop())
			testutil.NoError(t, second.Do(func() error {
				link, err := host.FindInterfaceByAddress(address(12).Addr())
				testutil.NoError(t, err)
				return (&virtualIP{ip: vip}).assignAddress(link, minAttemptInterval)
			}))
			api.WaitUntil("the kernel to remove the VIP", func() error {
				if hasVIP(second) {
					return errors.New("the address is still assigned")
				}
				return nil
			})
		})
	}
}
