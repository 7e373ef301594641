package units

import (
	"strconv"
	"strings"

	"github.com/kubekiln/kubekiln/machine"
)

// networkdPrefix sorts before the files of the OS and of cloud-init. systemd-networkd uses the first matching file.
const networkdPrefix = "/etc/systemd/network/05-kubekiln-"

func (b *machineBuilder) addNetworkd() {
	var unmanaged iniFile
	unmanaged.addEntries("Match", "Name", strings.Join(podDevices, " "))
	unmanaged.addEntries("Link", "Unmanaged", "yes")
	b.addPublicFile(networkdPrefix+"0-pods.network", unmanaged.serialize())

	if servers := b.cluster.Network.Nameservers; len(servers) > 0 {
		var resolved iniFile
		resolved.addEntries("Resolve", "DNS", strings.Join(toStrings(servers), " "))
		b.addPublicFile("/etc/systemd/resolved.conf.d/kubekiln.conf", resolved.serialize())
		b.addActivationCommand("systemctl", "try-restart", "systemd-resolved*.service")
	}
	if network := b.machine.Network; network != nil {
		b.addNetworkdLinks(network)
		b.enableUnit("systemd-networkd.service")
		b.addActivationCommand("systemctl", "reload-or-restart", "systemd-networkd.service")
	}
}

// addNetworkdLinks stacks the Ethernet interfaces, the bond and the VLAN, and assigns the addresses to the top device.
func (b *machineBuilder) addNetworkdLinks(network *machine.Network) {
	// A bond and a VLAN inherit a MAC, so their files sort before the one that matches by MAC.
	file, link := "3-wired", &iniFile{}
	switch {
	case network.Bond != "":
		link.addEntries("Match", "PermanentMACAddress", strings.Join(network.MACs, " "))
	case len(network.MACs) > 0:
		link.addEntries("Match", "MACAddress", network.MACs[0])
	default:
		link.addEntries("Match", "Name", "en* eth* host0")
	}
	writeNetworkFile := func() {
		if network.MTU != 0 {
			link.addEntries("Link", "MTUBytes", strconv.Itoa(network.MTU))
		}
		b.addPublicFile(networkdPrefix+file+".network", link.serialize())
	}
	stackDevice := func(next, name, setting string, netdev *iniFile) {
		link.addEntries("Network", setting, name, "LinkLocalAddressing", "no", "IPv6AcceptRA", "no")
		writeNetworkFile()
		b.addPublicFile(networkdPrefix+next+".netdev", netdev.serialize())
		file, link = next, &iniFile{}
		link.addEntries("Match", "Name", name)
	}
	if network.Bond != "" {
		netdev := &iniFile{}
		// The first MAC, rather than a generated one, keeps DHCP reservations valid.
		netdev.addEntries("NetDev", "Name", bondDevice, "Kind", "bond", "MACAddress", network.MACs[0])
		netdev.addEntries("Bond", "Mode", network.Bond, "MIIMonitorSec", "100ms")
		stackDevice("2-bond", bondDevice, "Bond", netdev)
	}
	if network.VLAN != 0 {
		netdev := &iniFile{}
		netdev.addEntries("NetDev", "Name", formatVLANDeviceName(network), "Kind", "vlan")
		netdev.addEntries("VLAN", "Id", strconv.Itoa(network.VLAN))
		stackDevice("1-vlan", formatVLANDeviceName(network), "VLAN", netdev)
	}
	setNetworkdAddresses(link, network)
	writeNetworkFile()
}

func setNetworkdAddresses(link *iniFile, network *machine.Network) {
	// With forwarding enabled, router advertisements are ignored unless IPv6AcceptRA is set.
	link.addEntries("Network", "IPv6AcceptRA", "yes")
	switch v4, v6 := usesDHCP(network, true), usesDHCP(network, false); {
	case v4 && v6:
		link.addEntries("Network", "DHCP", "yes")
	case v4:
		link.addEntries("Network", "DHCP", "ipv4")
	case v6:
		link.addEntries("Network", "DHCP", "ipv6")
	}
	for _, address := range network.Addresses {
		link.addEntries("Network", "Address", address.String())
		if address.Addr().Is6() {
			// Other members' firewalls allow only this address, so no autoconfigured address may be the source.
			link.addEntries("IPv6AcceptRA", "UseAutonomousPrefix", "no", "DHCPv6Client", "no")
		}
	}
	if network.DHCP {
		link.addEntries("DHCPv4", "ClientIdentifier", "mac")
	}
	for _, gateway := range network.Gateways {
		link.addSection("Route", "Gateway", gateway.String(), "GatewayOnLink", "yes")
	}
}
