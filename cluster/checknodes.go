package cluster

import (
	"net/netip"
	"slices"
)

func (l *loader) checkNodes() {
	c := l.cluster
	names, macs, addresses := uniqueValues[string]{}, uniqueValues[MAC]{}, uniqueValues[netip.Addr]{}
	areRolesValid := len(c.Nodes) > 0 || !l.rejectedFields["nodes"]
	for i := range c.Nodes {
		n, field := &c.Nodes[i], formatIndexPath("nodes", i)
		names.addUnique(l.problemCollector, n.Name, field+".name")
		for j, mac := range n.MACs {
			macs.addUnique(l.problemCollector, mac, formatElementPath(field+".mac", j, len(n.MACs)))
		}
		for _, a := range n.Addresses {
			addresses.addUnique(l.problemCollector, a.IP, field+".address")
		}
		l.checkAddresses(n, field)
		l.checkLink(n, field)
		areRolesValid = areRolesValid && !l.rejectedFields[field+".role"] && (n.Name != "" || !l.rejectedFields[field])
	}
	addresses.addUnique(l.problemCollector, c.VIP, "vip")
	for i, gateway := range c.Network.Gateways {
		addresses.addUnique(l.problemCollector, gateway, formatElementPath("network.gateway", i, len(c.Network.Gateways)))
	}
	if areRolesValid && len(c.ListNodesByRole(RoleControlPlane)) == 0 {
		l.addProblem(l.newProblem("nodes", "there is no control plane; set role: control-plane on at least one node"))
	}
}

// formatElementPath returns the path of a list's element, or of the list when length is 1.
func formatElementPath(field string, i, length int) string {
	if length == 1 {
		return field
	}
	return formatIndexPath(field, i)
}

func (l *loader) checkAddresses(n *Node, node string) {
	network, field := &l.cluster.Network, node+".address"
	if len(n.Addresses) == 0 && !IsWorkerRole(n.Role) {
		l.errorf(field, "a node of role %s needs a fixed address; specify one such as 192.0.2.11/24", n.Role)
	}
	if len(n.Addresses) == 0 || l.rejectedFields[field] {
		return
	}
	if !hasOnePerFamily(n.IPs()) {
		l.errorf(field, "lists two addresses of one IP family; keep one of each")
	}
	primary := network.Services[0].Addr()
	if primary.IsValid() && n.Addresses[0].IP.Is4() != primary.Is4() {
		l.errorf(field, "has no %s address, and %s sets that as the primary family; add one", getFamilyName(primary), l.describeLocation("network.services"))
	} else if a := n.AdvertiseAddress; primary.IsValid() && (a.Is4() != primary.Is4() || !a.IsGlobalUnicast()) {
		l.errorf(node+".advertiseAddress", "%s cannot be advertised; specify an %s address that other machines can reach", a, getFamilyName(primary))
	}
	for _, a := range n.Addresses {
		l.checkInNodeRanges(a.IP, field)
	}
}

func (l *loader) checkInNodeRanges(ip netip.Addr, field string) {
	ranges := l.cluster.Network.Nodes
	if len(ranges) == 0 || !ranges[0].IsValid() || l.rejectedFields["network.nodes"] || l.rejectedFields["network"] && !l.hasField("network.nodes") {
		return
	}
	if !slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(ip) }) {
		l.errorf(field, "%s is outside %s, %v, so the firewall would block it; add every node subnet to that list",
			ip, l.describeLocation("network.nodes"), ranges[:min(len(ranges), 8)])
	}
}

func hasOnePerFamily(ips []netip.Addr) bool {
	return len(ips) < 2 || len(ips) == 2 && ips[0].Is4() != ips[1].Is4()
}

func (l *loader) checkLink(n *Node, field string) {
	if n.Link.Bond != "" && len(n.MACs) == 0 && !l.rejectedFields[field+".mac"] {
		l.errorf(field+".link.bond", "a bond requires the MAC addresses of its interfaces; list them under mac")
	}
	if n.Link.MTU != 0 && n.Link.MTU < 1280 && slices.ContainsFunc(n.IPs(), netip.Addr.Is6) {
		l.errorf(field+".link.mtu", "%d is too small for IPv6; use at least 1280", n.Link.MTU)
	}
}
