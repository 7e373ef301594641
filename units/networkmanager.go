package units

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kubekiln/kubekiln/machine"
)

func (b *machineBuilder) addNetworkManager() {
	var conf iniFile
	conf.addEntries("keyfile", "unmanaged-devices", "interface-name:"+strings.Join(podDevices, ";interface-name:"))
	if servers := b.cluster.Network.Nameservers; len(servers) > 0 {
		conf.addEntries("global-dns-domain-*", "servers", joinWithCommas(servers))
	}
	b.addPublicFile("/etc/NetworkManager/conf.d/kubekiln.conf", conf.serialize())
	b.addActivationCommand("nmcli", "general", "reload")
	if network := b.machine.Network; network != nil {
		b.addActivationCommand("nmcli", "connection", "reload")
		b.addConnections(network)
	}
}

// addConnections stacks the Ethernet interfaces, the bond and the VLAN, and assigns the addresses to the top device.
func (b *machineBuilder) addConnections(network *machine.Network) {
	addConnection := func(id string, c *iniFile) {
		if network.MTU != 0 {
			c.addEntries("ethernet", "mtu", strconv.Itoa(network.MTU))
		}
		// NetworkManager ignores a key file that others can read.
		b.addSecretFile("/etc/NetworkManager/system-connections/"+id+".nmconnection", c.serialize(), machine.Owner{})
		b.addActivationCommand("nmcli", "--wait", "0", "connection", "up", id)
	}
	newConnection := func(name, kind string) (string, *iniFile) {
		id, c := "kubekiln-"+name, &iniFile{}
		c.addEntries("connection", "id", id, "type", kind, "autoconnect-priority", "200")
		return id, c
	}

	id, top := newConnection("wired", "ethernet")
	if network.Bond != "" {
		for i, mac := range network.MACs {
			portID, port := newConnection(fmt.Sprint("port", i), "ethernet")
			port.addEntries("connection", "master", bondDevice, "slave-type", "bond")
			port.addEntries("ethernet", "mac-address", mac)
			addConnection(portID, port)
		}
		id, top = newConnection("bond", "bond")
		top.addEntries("connection", "interface-name", bondDevice)
		top.addEntries("bond", "mode", network.Bond, "miimon", "100")
	} else if len(network.MACs) > 0 {
		top.addEntries("ethernet", "mac-address", network.MACs[0])
	}
	if network.VLAN != 0 {
		top.addEntries("ipv4", "method", "disabled")
		top.addEntries("ipv6", "method", "disabled")
		addConnection(id, top)
		id, top = newConnection("vlan", "vlan")
		top.addEntries("connection", "interface-name", formatVLANDeviceName(network))
		top.addEntries("vlan", "id", strconv.Itoa(network.VLAN))
		if network.Bond != "" {
			top.addEntries("vlan", "parent", bondDevice)
		} else if len(network.MACs) > 0 {
			top.addEntries("ethernet", "mac-address", network.MACs[0])
		}
	}
	setConnectionAddresses(top, network, "ipv4", "disabled")
	setConnectionAddresses(top, network, "ipv6", "auto")
	addConnection(id, top)
}

// setConnectionAddresses populates the section of one IP family. fallbackMethod is used if the family has no address.
func setConnectionAddresses(c *iniFile, network *machine.Network, family, fallbackMethod string) {
	ipv4, method := family == "ipv4", fallbackMethod
	if usesDHCP(network, ipv4) {
		method = "auto"
	}
	for _, address := range network.Addresses {
		if address.Addr().Is4() == ipv4 {
			method = "manual"
			c.addEntries(family, "address1", address.String())
		}
	}
	for _, gateway := range network.Gateways {
		if gateway.Is4() == ipv4 {
			c.addEntries(family, "gateway", gateway.String())
		}
	}
	c.addEntries(family, "method", method)
}
