package cluster

import (
	"net/netip"
	"slices"
	"strings"
)

// APIHostName is the name under which nodes reach every API server when the cluster has neither an
// endpoint nor a VIP. Each node's /etc/hosts lists the control plane under it.
const APIHostName = "api.kubekiln.internal"

// ListNodesByRole returns the named nodes of a role, sorted by name.
func (c *Cluster) ListNodesByRole(role string) []*Node {
	var nodes []*Node
	for i := range c.Nodes {
		if c.Nodes[i].Role == role {
			nodes = append(nodes, &c.Nodes[i])
		}
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// ListEtcdMembers returns the nodes that run etcd, sorted by name. There are none when etcd is external.
func (c *Cluster) ListEtcdMembers() []*Node {
	if c.ControlPlane.Etcd.External != nil {
		return nil
	}
	if dedicated := c.ListNodesByRole(RoleEtcd); len(dedicated) > 0 {
		return dedicated
	}
	return c.ListNodesByRole(RoleControlPlane)
}

// APIEndpoint returns the host and port at which workers reach the API.
func (c *Cluster) APIEndpoint() HostPort {
	switch {
	case c.Endpoint.Host != "":
		return c.Endpoint
	case c.VIP.IsValid():
		return HostPort{c.VIP.String(), c.ControlPlane.APIServer.Port}
	default:
		return HostPort{APIHostName, c.ControlPlane.APIServer.Port}
	}
}

// ServiceIP returns the nth address of the primary Service range.
func (c *Cluster) ServiceIP(n int) netip.Addr {
	ip := c.Network.Services[0].Masked().Addr()
	for range n {
		ip = ip.Next()
	}
	return ip
}

// IsWorkerRole reports whether any number of unnamed machines may have the role.
func IsWorkerRole(role string) bool { return role != RoleControlPlane && role != RoleEtcd }

// IPs returns the node's addresses without their prefixes.
func (n *Node) IPs() []netip.Addr {
	ips := make([]netip.Addr, len(n.Addresses))
	for i, a := range n.Addresses {
		ips[i] = a.IP
	}
	return ips
}

// HasPackages reports whether a machine with this OS can install packages.
func (o OS) HasPackages() bool { return o == OSDebian || o == OSUbuntu || o == OSRHEL }
