package firewall

import (
	"net/netip"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

const (
	kubeletPort     = 10250
	proxyHealthPort = 10256
	calicoVXLANPort = 4789
	bgpPort         = 179
)

var etcdPorts = []cluster.PortRange{{First: config.EtcdClientPort, Last: config.EtcdPeerPort}}

// conditionalRule is a rule and whether it is enabled on this machine.
type conditionalRule struct {
	isEnabled bool
	rule
}

// buildInputRules returns the rules for packets addressed to the machine.
func buildInputRules(c *cluster.Cluster, role string, m *cluster.Machine) []rule {
	network := &c.Network
	nodes, clusterRanges := network.Nodes, slices.Concat(network.Nodes, network.Pods)
	members := c.ListEtcdMembers()
	isMember := len(members) > 0 && members[0].Role == role
	usesCalicoBackend := func(backend string) bool {
		return network.CNI == cluster.CNICalico && network.Calico.Backend == backend
	}
	isEncapsulated := network.Calico.Encapsulation != "Never"
	nodePorts := subtractPortRanges(network.NodePorts, cluster.ReservedPorts)
	// Cloud load balancers send kube-proxy health checks from addresses outside the node ranges.
	loadBalancerRanges := nodes
	if m.CloudProvider.Name != "" {
		loadBalancerRanges = nil
	}

	rows := []conditionalRule{
		{true, rule{name: "ICMP", protocol: icmp}},
		{true, rule{name: "ICMPv6, with neighbour discovery", protocol: icmpv6}},
		{true, rule{name: "DHCP", protocol: udp, ports: newPortRanges(68)}},
		{true, rule{name: "DHCPv6", protocol: udp, ports: newPortRanges(546), from: mustParsePrefixes("fe80::/10")}},
		{len(m.SSHKeys) > 0, rule{name: "SSH", protocol: tcp, ports: newPortRanges(22)}},
		{role == cluster.RoleControlPlane, rule{name: "API server", protocol: tcp, ports: newPortRanges(c.ControlPlane.APIServer.Port)}},
		{isMember, rule{name: "etcd", protocol: tcp, ports: etcdPorts, from: listEtcdClientPrefixes(c)}},
		// A machine that is not listed yet presents its certificate on this port, and is then admitted to etcd.
		{isMember, rule{name: "etcd bootstrap", protocol: tcp, ports: newPortRanges(config.EtcdBootstrapPort), from: nodes}},
		{true, rule{name: "kubelet", protocol: tcp, ports: newPortRanges(kubeletPort), from: clusterRanges}},
		{network.KubeProxy, rule{name: "kube-proxy health", protocol: tcp, ports: newPortRanges(proxyHealthPort), from: loadBalancerRanges}},
		{len(nodePorts) > 0, rule{name: "NodePorts", protocol: tcp, ports: nodePorts}},
		{len(nodePorts) > 0, rule{name: "NodePorts", protocol: udp, ports: nodePorts}},
		{network.CNI == cluster.CNIBuiltin, rule{name: "pod network", protocol: udp, ports: newPortRanges(config.OverlayPort), from: nodes}},
		{usesCalicoBackend("vxlan") && isEncapsulated, rule{name: "Calico VXLAN", protocol: udp, ports: newPortRanges(calicoVXLANPort), from: nodes}},
		{usesCalicoBackend("bird"), rule{name: "Calico BGP", protocol: tcp, ports: newPortRanges(bgpPort), from: nodes}},
		{usesCalicoBackend("bird") && isEncapsulated, rule{name: "Calico IP in IP", protocol: ipip, from: nodes}},
		{c.Addons.NodeLocalDNS, rule{name: "node-local DNS", protocol: udp, ports: newPortRanges(53), from: network.Pods}},
		{c.Addons.NodeLocalDNS, rule{name: "node-local DNS", protocol: tcp, ports: newPortRanges(53), from: network.Pods}},
	}
	if ingress := c.Addons.Ingress; ingress != nil {
		rows = append(rows, conditionalRule{true, rule{name: "ingress", protocol: tcp, ports: newPortRanges(ingress.HTTPPort, ingress.HTTPSPort)}})
	}
	for _, a := range m.Firewall.Allow {
		rows = append(rows, conditionalRule{true, rule{
			name: "firewall.allow", protocol: a.Port.Protocol, ports: []cluster.PortRange{a.Port.PortRange}, from: a.From,
		}})
	}
	hasCustomCNI := network.CNI == cluster.CNINone
	return filterEnabledRules(append(rows,
		conditionalRule{hasCustomCNI && isMember, rule{name: "etcd, other sources", protocol: tcp, ports: etcdPorts, drop: true}},
		conditionalRule{hasCustomCNI, rule{name: "custom pod network", from: clusterRanges}},
	))
}

// buildForwardRules returns the rules for packets that the machine forwards.
func buildForwardRules(c *cluster.Cluster, m *cluster.Machine) []rule {
	network := &c.Network
	isBuiltinCNI, members := network.CNI == cluster.CNIBuiltin, listNodePrefixes(c.ListEtcdMembers())
	// These are the metadata address of most clouds, Azure's WireServer, and the IPv6 metadata addresses of AWS and GCP.
	// Two of them are also their cloud's DNS server.
	metadata := mustParsePrefixes("169.254.169.254/32", "168.63.129.16/32", "fd00:ec2::254/128", "fd20:ce::254/128")
	nonDNSPorts := []cluster.PortRange{{First: 1, Last: 52}, {First: 54, Last: 65535}}
	return filterEnabledRules([]conditionalRule{
		{!m.Firewall.PodMetadata, rule{name: "metadata service", protocol: tcp, ports: nonDNSPorts, to: metadata, drop: true}},
		// Masquerading would let a pod impersonate its node on these ports.
		{len(members) > 0, rule{name: "pods to etcd", protocol: tcp, ports: etcdPorts, from: network.Pods, to: members, drop: true}},
		{isBuiltinCNI, rule{
			name: "pods to overlay port", protocol: udp, ports: newPortRanges(config.OverlayPort), from: network.Pods, to: network.Nodes, drop: true,
		}},
		{true, rule{name: "from pods", from: network.Pods}},
		{isBuiltinCNI, rule{name: "nodes to pods", from: network.Nodes, to: network.Pods}},
		{network.CNI == cluster.CNICalico, rule{name: "to pods", to: network.Pods}},
		{network.CNI == cluster.CNINone, rule{name: "custom pod network", from: mustParsePrefixes("0.0.0.0/0", "::/0")}},
	})
}

// listEtcdClientPrefixes includes an IPv6 VIP, because the node that has the VIP may use it as a source address.
func listEtcdClientPrefixes(c *cluster.Cluster) []netip.Prefix {
	clients := listNodePrefixes(append(c.ListNodesByRole(cluster.RoleControlPlane), c.ListNodesByRole(cluster.RoleEtcd)...))
	if c.VIP.Is6() {
		clients = append(clients, netip.PrefixFrom(c.VIP, c.VIP.BitLen()))
	}
	return clients
}

// subtractPortRanges removes excludedRanges, which must be in ascending order, from r. It prevents a wide NodePort
// range from exposing etcd and the kubelet.
func subtractPortRanges(r cluster.PortRange, excludedRanges []cluster.PortRange) []cluster.PortRange {
	var parts []cluster.PortRange
	for _, excluded := range append(slices.Clip(excludedRanges), cluster.PortRange{First: r.Last + 1, Last: r.Last + 1}) {
		if last := min(r.Last, excluded.First-1); r.First <= last {
			parts = append(parts, cluster.PortRange{First: r.First, Last: last})
		}
		r.First = max(r.First, excluded.Last+1)
	}
	return parts
}

func filterEnabledRules(rows []conditionalRule) []rule {
	var rules []rule
	for _, r := range rows {
		if r.isEnabled {
			rules = append(rules, r.rule)
		}
	}
	return rules
}

func listNodePrefixes(nodes []*cluster.Node) []netip.Prefix {
	var result []netip.Prefix
	for _, n := range nodes {
		for _, ip := range n.IPs() {
			result = append(result, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	return result
}

func newPortRanges(numbers ...int) []cluster.PortRange {
	result := make([]cluster.PortRange, len(numbers))
	for i, n := range numbers {
		result[i] = cluster.PortRange{First: n, Last: n}
	}
	return result
}

func mustParsePrefixes(values ...string) []netip.Prefix {
	result := make([]netip.Prefix, len(values))
	for i, text := range values {
		result[i] = netip.MustParsePrefix(text)
	}
	return result
}
