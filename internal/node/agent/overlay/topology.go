// Package overlay is the built-in pod network: the CNI reference plugins on each node, and one kernel
// VXLAN device between nodes. All state is derived from the Node objects, so nodes store nothing in them.
package overlay

import (
	"crypto/sha256"
	"net"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
)

// endpoint is one node's tunnel endpoint. The tunnel runs over one IP family and carries both.
type endpoint struct {
	address netip.Addr
	pods    []netip.Prefix
}

// deriveMAC returns the hardware address of the node's tunnel device, which every node derives from e.address.
func (e endpoint) deriveMAC() net.HardwareAddr {
	sum := sha256.Sum256(e.address.AsSlice())
	const local, multicast = 2, 1
	sum[0] = sum[0]&^multicast | local
	return sum[:6]
}

// computePeers returns the endpoint of the named node and those of its reachable peers. ok is false until that node has an
// address and pod ranges.
func computePeers(name string, podRanges []netip.Prefix, nodes []*corev1.Node) (local endpoint, peers []endpoint, ok bool) {
	i := slices.IndexFunc(nodes, func(n *corev1.Node) bool { return n.Name == name })
	if i < 0 || len(kubeobject.InternalIPs(nodes[i])) == 0 {
		return endpoint{}, nil, false
	}
	local.address = kubeobject.InternalIPs(nodes[i])[0]
	// A kubelet can register with any range, so an older Node's claim wins.
	byAge := slices.SortedStableFunc(slices.Values(nodes), func(a, b *corev1.Node) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	allocated := claims{}
	for _, node := range byAge {
		pods := allocated.grantRanges(node.Spec.PodCIDRs, podRanges)
		ips := kubeobject.InternalIPs(node)
		family := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is4() == local.address.Is4() })
		if node.Name == name {
			local.pods = pods
		} else if family >= 0 && ips[family] != local.address && isUnderlayAddress(ips[family], podRanges) && len(pods) > 0 {
			peers = append(peers, endpoint{ips[family], pods})
		}
	}
	return local, peers, len(local.pods) > 0
}

// isUnderlayAddress rejects the addresses with which a Node could make its peers send tunnel packets to
// their loopback, a metadata service, a multicast group, or back into the tunnel.
func isUnderlayAddress(ip netip.Addr, podRanges []netip.Prefix) bool {
	return ip.IsGlobalUnicast() && !slices.ContainsFunc(podRanges, func(r netip.Prefix) bool { return r.Contains(ip) })
}

// claims maps each granted range to true, and each of its supernets to false.
type claims map[netip.Prefix]bool

// grantRanges returns those of a node's ranges that are within podRanges and overlap no earlier grant.
func (c claims) grantRanges(requested []string, podRanges []netip.Prefix) (granted []netip.Prefix) {
	for _, text := range requested {
		p, err := netip.ParsePrefix(text)
		p = p.Masked()
		i := slices.IndexFunc(podRanges, func(r netip.Prefix) bool { return r.Contains(p.Addr()) && r.Bits() <= p.Bits() })
		if _, overlaps := c[p]; err != nil || i < 0 || overlaps {
			continue
		}
		var supernets []netip.Prefix
		for bits := podRanges[i].Bits(); bits < p.Bits(); bits++ {
			supernets = append(supernets, netip.PrefixFrom(p.Addr(), bits).Masked())
		}
		if slices.ContainsFunc(supernets, func(supernet netip.Prefix) bool { return c[supernet] }) {
			continue
		}
		for _, supernet := range supernets {
			c[supernet] = false
		}
		c[p] = true
		granted = append(granted, p)
	}
	return granted
}
