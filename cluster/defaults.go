package cluster

import (
	"cmp"
	"net/netip"
	"slices"
)

// applyDerivedDefaults sets the defaults that depend on other settings. Constant defaults are struct tags.
func (l *loader) applyDerivedDefaults() {
	c := l.cluster
	if len(c.Network.Nodes) == 0 && l.hasField("network.nodes") {
		l.errorf("network.nodes", "is empty; list the ranges to trust, or remove the key to trust the first control plane's subnet")
	}
	c.applyNetworkDefaults()

	api := &c.ControlPlane.APIServer
	api.ServiceAccountIssuer = cmp.Or(api.ServiceAccountIssuer, "https://kubernetes.default.svc."+c.Network.Domain)
	if c.Endpoint.Host != "" {
		c.Endpoint.Port = cmp.Or(c.Endpoint.Port, api.Port)
	}
	if calico := &c.Network.Calico; c.Network.CNI == CNICalico && calico.Backend == "none" && !l.hasField("network.calico.encapsulation") {
		calico.Encapsulation = "Never"
	}

	c.Machine.applyRuntimeDefaults()
	for name, m := range c.Roles {
		m.applyRuntimeDefaults()
		c.Roles[name] = m
	}
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.applyRuntimeDefaults()
		// Kubernetes takes a node's first address as its primary one, which must be of the primary family.
		if len(n.Addresses) == 2 && n.Addresses[0].IP.Is4() != c.Network.Services[0].Addr().Is4() {
			slices.Reverse(n.Addresses)
		}
		if !n.AdvertiseAddress.IsValid() && len(n.Addresses) > 0 {
			n.AdvertiseAddress = n.Addresses[0].IP
		}
	}
}

// applyNetworkDefaults derives the IP families from the configured ranges, or else from the first
// control plane. Workers are ignored, so that adding one changes no other machine.
func (c *Cluster) applyNetworkDefaults() {
	network := &c.Network
	var subnets []netip.Prefix
	if members := c.ListNodesByRole(RoleControlPlane); len(members) > 0 {
		for _, a := range members[0].Addresses {
			subnets = append(subnets, netip.PrefixFrom(a.IP, cmp.Or(a.Bits, selectByFamily(a.IP, 24, 64))).Masked())
		}
	}
	if len(network.Nodes) == 0 {
		network.Nodes = subnets
	}
	families := []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	for _, configured := range [][]netip.Prefix{subnets, network.Pods, network.Services} {
		if len(configured) > 0 && configured[0].IsValid() {
			families = configured
		}
	}
	applyFamilyDefaults := func(configured []netip.Prefix, v4, v6 string) []netip.Prefix {
		if len(configured) == 0 {
			for _, f := range families {
				configured = append(configured, netip.MustParsePrefix(selectByFamily(f.Addr(), v4, v6)))
			}
		}
		return configured
	}
	network.Pods = applyFamilyDefaults(network.Pods, "10.244.0.0/16", "fd00:244::/56")
	network.Services = applyFamilyDefaults(network.Services, "10.96.0.0/12", "fd00:96::/108")
	if len(network.Pods) == 2 && network.Pods[0].Addr().Is4() != network.Services[0].Addr().Is4() {
		slices.Reverse(network.Pods)
	}
}

func selectByFamily[T any](ip netip.Addr, v4, v6 T) T {
	if ip.Is4() {
		return v4
	}
	return v6
}

// applyRuntimeDefaults runs after the layers are merged, since a node may change the OS or runtime that it inherits.
func (m *Machine) applyRuntimeDefaults() {
	install, socket := InstallArchive, "/run/containerd/containerd.sock"
	if m.Runtime.Name == RuntimeDocker {
		install, socket = InstallPackage, "/run/cri-dockerd.sock"
	}
	if m.OS == OSFlatcar || m.OS == OSFedoraCoreOS && m.Runtime.Name == RuntimeDocker {
		install = InstallNone
	}
	m.Runtime.Install = cmp.Or(m.Runtime.Install, install)
	m.Runtime.Socket = cmp.Or(m.Runtime.Socket, socket)
}
