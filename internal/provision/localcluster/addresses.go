package localcluster

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/provision/vnet"
)

// networkLayout simulates the network that the cluster file describes.
type networkLayout struct {
	vnet.Config
	// loadBalancer is the address of the simulated load balancer for the cluster's endpoint, or the zero value if there is none.
	loadBalancer netip.AddrPort
	pools        []netip.Prefix
	reserved     map[netip.Addr]bool
}

func newNetworkLayout(c *cluster.Cluster) *networkLayout {
	layout := &networkLayout{pools: c.Network.Nodes, reserved: map[netip.Addr]bool{c.VIP: true}}
	subnets := slices.Clone(c.Network.Nodes)
	for _, n := range c.Nodes {
		for _, a := range n.Addresses {
			layout.reserved[a.IP] = true
			if a.IsStatic() && !slices.Contains(subnets, a.Prefix().Masked()) {
				subnets = append(subnets, a.Prefix().Masked())
			}
		}
	}
	endpoint, _ := netip.ParseAddr(c.Endpoint.Host)
	for _, ip := range slices.Concat(c.Network.Gateways, c.Network.Nameservers, []netip.Addr{endpoint}) {
		if ip.IsValid() && !ip.IsLoopback() && !layout.reserved[ip] {
			layout.reserved[ip], layout.Aliases = true, append(layout.Aliases, ip)
		}
	}
	for _, subnet := range subnets {
		var router netip.Addr
		if i := slices.IndexFunc(layout.Aliases, subnet.Contains); i >= 0 {
			router = layout.Aliases[i]
		} else {
			router = layout.reserveAddress(subnet, subnet.Addr().Next(), netip.Addr.Next)
		}
		if router.IsValid() {
			layout.Routers = append(layout.Routers, netip.PrefixFrom(router, subnet.Bits()))
		}
	}

	primary := c.ListNodesByRole(cluster.RoleControlPlane)[0].Addresses[0].IP
	routerIndex := slices.IndexFunc(layout.Routers, func(r netip.Prefix) bool { return r.Contains(primary) })
	if routerIndex >= 0 && c.Endpoint.Host != "" && !endpoint.IsValid() {
		endpoint = layout.Routers[routerIndex].Addr()
		layout.Names = map[string][]netip.Addr{strings.ToLower(c.Endpoint.Host): {endpoint}}
	} else if !slices.Contains(layout.Aliases, endpoint) {
		return layout
	}
	layout.loadBalancer = netip.AddrPortFrom(endpoint, uint16(c.Endpoint.Port))
	return layout
}

// reserveAddress reserves and returns the first free host address of subnet, starting at ip and advancing with next. It returns
// the zero value if there is none.
func (layout *networkLayout) reserveAddress(subnet netip.Prefix, ip netip.Addr, next func(netip.Addr) netip.Addr) netip.Addr {
	for ; subnet.Contains(ip.Prev()) && subnet.Contains(ip.Next()); ip = next(ip) {
		if !layout.reserved[ip] {
			layout.reserved[ip] = true
			return ip
		}
	}
	return netip.Addr{}
}

// allocateLeases returns a machine's DHCP lease for each IP family of network.nodes: the address that it declares without a
// prefix length, or else one from the end of the pool, as on a real network.
func (layout *networkLayout) allocateLeases(declared []cluster.Address) ([]netip.Addr, error) {
	var leases []netip.Addr
	for _, a := range declared {
		if !a.IsStatic() {
			leases = append(leases, a.IP)
		}
	}
	for _, pool := range layout.pools {
		if slices.ContainsFunc(leases, func(ip netip.Addr) bool { return ip.Is4() == pool.Addr().Is4() }) {
			continue
		}
		lastAddress := pool.Addr()
		for i := 0; i < 254 && pool.Contains(lastAddress.Next().Next()); i++ {
			lastAddress = lastAddress.Next()
		}
		if ip := layout.reserveAddress(pool, lastAddress, netip.Addr.Prev); ip.IsValid() {
			leases = append(leases, ip)
		}
	}
	if len(leases) == 0 && len(declared) == 0 {
		return nil, fmt.Errorf("network.nodes %v has no free address", layout.pools)
	}
	return leases, nil
}

// getHardwareAddress returns the node's first MAC, or a locally administered one that is derived from its name.
func getHardwareAddress(n *cluster.Node) string {
	if len(n.MACs) > 0 {
		return string(n.MACs[0])
	}
	sum := sha256.Sum256([]byte(n.Name))
	return net.HardwareAddr(append([]byte{0x52}, sum[:5]...)).String()
}
