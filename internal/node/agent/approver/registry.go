package approver

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// registry maps hosts to the nodes that use them. A host is a DNS name or an IP address in canonical form.
type registry struct {
	nodeRanges []netip.Prefix
	// reserved contains the API server's hosts.
	reserved map[string]bool
	// roles maps the name of each control-plane or etcd machine to its role.
	roles map[string]string
	// members maps the hosts of those machines to their names.
	members map[string]string
	// liveClaimants maps a host to the live nodes that claim it.
	liveClaimants map[string][]string
	// cloudHosts maps a node to the hosts that a cloud controller may have assigned to it.
	cloudHosts map[string][]string
	// namedClaimants maps a host to a named node that claims it, live or not.
	namedClaimants map[string]string
	// registered contains the names of all Nodes.
	registered     map[string]bool
	records        Records
	clusterDomains []string
}

func newRegistry(n *config.Node, nodes []*corev1.Node, records Records) *registry {
	r := &registry{
		nodeRanges: n.NodeRanges,
		reserved:   map[string]bool{}, roles: map[string]string{}, members: map[string]string{},
		liveClaimants: map[string][]string{}, cloudHosts: map[string][]string{},
		namedClaimants: map[string]string{}, registered: map[string]bool{}, records: records,
	}
	for _, host := range n.ControlPlane.Reserved {
		r.reserved[canonicalizeHost(host)] = true
		if domain, found := strings.CutPrefix(canonicalizeHost(host), apiServicePrefix); found {
			r.clusterDomains = append(r.clusterDomains, domain)
		}
	}
	for _, node := range nodes {
		r.registered[node.Name] = true
		if records.IsNamed(node.Name) {
			for _, address := range node.Status.Addresses {
				r.namedClaimants[canonicalizeHost(address.Address)] = node.Name
			}
		}
		// These labels reveal the members that were added after this machine was built.
		for _, role := range []string{cluster.RoleEtcd, cluster.RoleControlPlane} {
			if kubeobject.HasRole(node, role) {
				r.addMember(config.Member{Name: node.Name, Role: role, Addresses: kubeobject.InternalIPs(node)})
			}
		}
		if n.ControlPlane.CloudController {
			r.cloudHosts[node.Name] = getExternalHosts(node, slices.Concat(n.PodRanges, n.ServiceRanges))
		}
		if !isLive(node) {
			continue
		}
		r.liveClaimants[node.Name] = append(r.liveClaimants[node.Name], node.Name)
		for _, address := range node.Status.Addresses {
			host := canonicalizeHost(address.Address)
			r.liveClaimants[host] = append(r.liveClaimants[host], node.Name)
		}
	}
	for _, member := range n.ControlPlane.Members {
		r.addMember(member)
	}
	return r
}

// getExternalHosts returns the Node's hosts that cannot belong to a pod or Service. A kubelet can write any value there.
func getExternalHosts(node *corev1.Node, clusterRanges []netip.Prefix) (hosts []string) {
	for _, address := range node.Status.Addresses {
		host := canonicalizeHost(address.Address)
		ip, err := netip.ParseAddr(host)
		// Pods also resolve a Service as name and as name.namespace.
		labels := strings.Split(host, ".")
		if err == nil && ip.IsGlobalUnicast() && !isInRanges(clusterRanges, ip) ||
			err != nil && len(labels) > 2 && !slices.Contains(labels, "svc") && !slices.Contains(labels, "pod") {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func isInRanges(ranges []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(ip) })
}

func (r *registry) addMember(m config.Member) {
	r.roles[m.Name] = m.Role
	r.members[m.Name] = m.Name
	for _, ip := range m.Addresses {
		r.members[ip.String()] = m.Name
	}
}

// isReserved reports whether the API server's certificate covers host, exactly or by a wildcard.
func (r *registry) isReserved(host string) bool {
	_, domain, _ := strings.Cut(host, ".")
	return r.reserved[host] || r.reserved["*."+domain]
}

// isLive relies on the controller manager, which sets an unreachable node's Ready condition to Unknown. Unlike the age
// of a heartbeat, that does not depend on the node's clock.
func isLive(node *corev1.Node) bool {
	return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}

func canonicalizeHost(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}
