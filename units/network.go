package units

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

// bondDevice and formatVLANDeviceName name the devices created from a node's link settings, as in cloud-init's network config.
const bondDevice = "bond0"

func formatVLANDeviceName(network *machine.Network) string {
	return "vlan" + strconv.Itoa(network.VLAN)
}

// podDevices are the name patterns of devices that CNI plugins create, and that the OS must not manage.
var podDevices = []string{config.OverlayDevice, "veth*", "cali*", "tunl*", "vxlan*.calico", "cilium_*", "lxc*", "nodelocaldns"}

// BuildNetworkOnlyMachine returns a machine with only the network configuration of n, for the kubekiln image. It contains no secret.
func BuildNetworkOnlyMachine(c *cluster.Cluster, n *cluster.Node) *machine.Machine {
	b := (&Generator{cluster: c}).newMachineBuilder(n, n.Role, &n.Machine)
	b.machine.Network = b.buildNetworkConfig()
	b.addNetworkd()
	return b.assembleMachine()
}

func (b *machineBuilder) addNetwork() {
	b.machine.Network = b.buildNetworkConfig()
	if b.getDistribution().usesNetworkManager {
		b.addNetworkManager()
	} else {
		b.addNetworkd()
	}
}

// buildNetworkConfig returns the node's network configuration, or nil if the OS's default DHCP configuration is sufficient.
func (b *machineBuilder) buildNetworkConfig() *machine.Network {
	n := b.node
	if n == nil || n.Link == (cluster.Link{}) && !slices.ContainsFunc(n.Addresses, cluster.Address.IsStatic) {
		return nil
	}
	network := &machine.Network{
		Bond: n.Link.Bond, VLAN: n.Link.VLAN, MTU: n.Link.MTU,
		DHCP: len(n.Addresses) == 0, Nameservers: b.cluster.Network.Nameservers,
	}
	for _, mac := range n.MACs {
		// Without a bond, additional MAC addresses only identify the machine.
		if network.Bond != "" || len(network.MACs) == 0 {
			network.MACs = append(network.MACs, string(mac))
		}
	}
	for _, address := range n.Addresses {
		if !address.IsStatic() {
			network.DHCP = true
			continue
		}
		network.Addresses = append(network.Addresses, address.Prefix())
		if gateway, ok := selectGateway(address.Prefix(), b.cluster.Network.Gateways); ok {
			network.Gateways = append(network.Gateways, gateway)
		}
	}
	return network
}

// selectGateway returns the gateway in the subnet of address, or else the first gateway of the same IP family.
func selectGateway(address netip.Prefix, gateways []netip.Addr) (netip.Addr, bool) {
	i := slices.IndexFunc(gateways, address.Contains)
	if i < 0 {
		i = slices.IndexFunc(gateways, func(g netip.Addr) bool { return g.Is4() == address.Addr().Is4() })
	}
	if i < 0 {
		return netip.Addr{}, false
	}
	return gateways[i], true
}

// usesDHCP reports whether network obtains its address from DHCP for IPv4, or for IPv6 if ipv4 is false.
func usesDHCP(network *machine.Network, ipv4 bool) bool {
	return network.DHCP && !slices.ContainsFunc(network.Addresses, func(p netip.Prefix) bool { return p.Addr().Is4() == ipv4 })
}
