// Package vnet is an isolated Ethernet segment for VMs, in user space. This process is a host on it: it is the router
// and the DHCP and DNS server, and it can dial and listen.
package vnet

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"

	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// Config describes a network.
type Config struct {
	// Dir is a private directory with a short path, for the ports' sockets.
	Dir string
	// Routers are this process's address and prefix length in each subnet.
	Routers []netip.Prefix
	// Aliases are its additional addresses, at which it also routes and serves DNS.
	Aliases []netip.Addr
	// Names are the only DNS names that exist, in lower case.
	Names map[string][]netip.Addr
}

// Network is a running network.
type Network struct {
	config Config
	ctx    context.Context
	stack  *stack.Stack

	mu       sync.Mutex
	ports    []*Port
	macTable macTable
}

// New starts a network that runs until ctx is done.
func New(ctx context.Context, config Config) (*Network, error) {
	config.Routers = slices.Clone(config.Routers)
	slices.SortStableFunc(config.Routers, func(a, b netip.Prefix) int { return b.Bits() - a.Bits() })
	n := &Network{config: config, ctx: ctx, macTable: macTable{}}
	if err := n.startHost(); err != nil {
		return nil, fmt.Errorf("start the private network: %w", err)
	}
	return n, nil
}

// FindRouter returns this process's address in the narrowest subnet that contains ip.
func (n *Network) FindRouter(ip netip.Addr) (netip.Prefix, bool) {
	for _, router := range n.config.Routers {
		if router.Contains(ip) {
			return router, true
		}
	}
	return netip.Prefix{}, false
}

func (n *Network) closeOnShutdown(c io.Closer) (stop func() bool) {
	return context.AfterFunc(n.ctx, func() { c.Close() })
}
