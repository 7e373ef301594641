package cluster

import (
	"net/netip"
	"slices"
	"strconv"
)

func (l *loader) checkNetwork() {
	network := &l.cluster.Network
	if !network.KubeProxy && network.CNI != CNINone && len(l.cluster.Addons.Manifests) == 0 {
		l.errorf("network.kubeProxy", "without kube-proxy nothing would serve Services, DNS included; "+
			"set cni: none and install a CNI that replaces it, or enable it")
	}
	l.checkCalico()
	// Defaults derive from the first control plane and from each other, so validation is skipped after a rejected value.
	members := l.cluster.ListNodesByRole(RoleControlPlane)
	if l.rejectedFields["network.pods"] || l.rejectedFields["network.services"] || l.rejectedFields["network.nodes"] ||
		len(members) > 0 && slices.ContainsFunc(members[0].IPs(), func(ip netip.Addr) bool { return !ip.IsValid() }) {
		return
	}
	l.checkRanges("network.pods", network.Pods)
	l.checkRanges("network.services", network.Services)
	if !slices.EqualFunc(network.Pods, network.Services, func(a, b netip.Prefix) bool { return a.Addr().Is4() == b.Addr().Is4() }) {
		l.errorf("network.pods", "%v and %s, %v, are of different IP families; specify the same families in both",
			network.Pods, l.describeLocation("network.services"), network.Services)
	}
	l.checkNoOverlap("network.pods", network.Pods, "network.services", network.Services)
	l.checkNoOverlap("network.pods", network.Pods, "network.nodes", network.Nodes)
	l.checkNoOverlap("network.services", network.Services, "network.nodes", network.Nodes)
	for _, p := range network.Pods {
		l.checkPodCapacity(p)
	}
	for _, p := range network.Services {
		if p.Addr().BitLen()-p.Bits() < 4 || p.Bits() < selectByFamily(p.Addr(), 0, 64) {
			l.errorf("network.services", "%s has an invalid prefix length for Services, of which DNS uses the tenth address; use %s",
				p, selectByFamily(p.Addr(), "/28 or larger", "/124 to /64"))
		}
	}
}

func (l *loader) checkRanges(field string, ranges []netip.Prefix) {
	ips := make([]netip.Addr, len(ranges))
	for i, p := range ranges {
		if ips[i] = p.Addr(); !ips[i].IsGlobalUnicast() {
			l.errorf(field, "%s cannot be routed; choose a private range such as one in 10.0.0.0/8 or fd00::/8", p)
		}
	}
	if !hasOnePerFamily(ips) {
		l.errorf(field, "lists two ranges of one IP family; keep one of each")
	}
}

func (l *loader) checkNoOverlap(field string, ranges []netip.Prefix, otherField string, others []netip.Prefix) {
	for _, p := range ranges[:min(2, len(ranges))] {
		i := slices.IndexFunc(others, p.Overlaps)
		switch {
		case i < 0:
		case l.hasField(field) || !l.hasField(otherField):
			l.errorf(field, "%s overlaps %s of %s; choose disjoint ranges", p, others[i], l.describeLocation(otherField))
		default:
			l.errorf(otherField, "%s overlaps %s of %s; choose disjoint ranges", others[i], p, l.describeLocation(field))
		}
	}
}

// checkPodCapacity mirrors the controller manager, which allocates each node an equal-sized subnet of pods.
func (l *loader) checkPodCapacity(pods netip.Prefix) {
	c := l.cluster
	bits := selectByFamily(pods.Addr(), 24, 64)
	for _, flag := range []string{"node-cidr-mask-size", selectByFamily(pods.Addr(), "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6")} {
		if value := c.ControlPlane.ControllerManager.Args[flag]; value != nil {
			bits, _ = strconv.Atoi(*value)
		}
	}
	switch subnetBits := bits - pods.Bits(); {
	case l.rejectedFields["controlPlane.controllerManager.args"]:
	case bits > pods.Addr().BitLen()-2:
		l.errorf("controlPlane.controllerManager.args", "a /%d leaves a node no addresses for pods; use a smaller node-cidr-mask-size", bits)
	case subnetBits < 0 || subnetBits < 30 && 1<<subnetBits < len(c.Nodes):
		l.errorf("network.pods", "%s has capacity for %d nodes with a /%d each, and %s lists %d; choose a larger range",
			pods, 1<<(max(subnetBits, -1)+1)/2, bits, l.describeLocation("nodes"), len(c.Nodes))
	case pods.Addr().Is6() && subnetBits > 16:
		l.errorf("network.pods", "the controller manager cannot split %s into a /%d per node; use /%d or a smaller range", pods, bits, bits-16)
	}
}

func (l *loader) checkCalico() {
	network := &l.cluster.Network
	switch calico := network.Calico; {
	case network.CNI != CNICalico:
		if calico != getDefaultSection[Calico](l) && !l.rejectedFields["network.cni"] {
			l.errorf("network.calico", "has no effect with cni: %s; set cni: calico, or remove it", network.CNI)
		}
	case calico.Backend == "none" && calico.Encapsulation != "Never":
		l.errorf("network.calico.encapsulation", "backend none sets up no tunnels; write Never, or choose vxlan or bird")
	case calico.MTU != 0 && calico.MTU < 576:
		l.errorf("network.calico.mtu", "%d is too small; use at least 576, or 0 to derive it from the host", calico.MTU)
	}
}

func (l *loader) checkEndpoint() {
	c := l.cluster
	vip := c.VIP
	if !vip.IsValid() {
		return
	}
	if ip, err := parseIP(c.Endpoint.Host); err == nil && ip != vip {
		l.errorf("endpoint", "%s differs from %s, so nothing would use the VIP; keep one of them", ip, l.describeLocation("vip"))
	}
	l.checkInNodeRanges(vip, "vip")
	for _, n := range c.ListNodesByRole(RoleControlPlane) {
		isInSameSubnet := func(a Address) bool {
			return !a.IP.IsValid() || a.IP.Is4() == vip.Is4() &&
				(!a.IsStatic() || a.Prefix().Contains(vip) && isHostAddress(netip.PrefixFrom(vip, a.Bits)))
		}
		if len(n.Addresses) > 0 && !slices.ContainsFunc(n.Addresses, isInSameSubnet) {
			l.errorf("vip", "%s is not a host address in the subnet of %s, so the VIP cannot be assigned to that node; "+
				"choose one that is, or use a load balancer as endpoint", vip, n.Name)
			return
		}
	}
}
