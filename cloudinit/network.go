package cloudinit

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/kubekiln/kubekiln/machine"
)

// networkConfig is version 2 of cloud-init's network configuration.
type networkConfig struct {
	Version   int                `yaml:"version"`
	Ethernets map[string]*device `yaml:"ethernets"`
	Bonds     map[string]*device `yaml:"bonds,omitempty"`
	VLANs     map[string]*device `yaml:"vlans,omitempty"`
}

type device struct {
	Match struct {
		MAC  yamlString `yaml:"macaddress,omitempty"`
		Name yamlString `yaml:"name,omitempty"`
	} `yaml:"match,omitempty"`
	Interfaces []yamlString `yaml:"interfaces,omitempty"`
	Parameters struct {
		Mode      yamlString `yaml:"mode"`
		MonitorMS int        `yaml:"mii-monitor-interval"`
	} `yaml:"parameters,omitempty"`
	ID          int          `yaml:"id,omitempty"`
	Link        yamlString   `yaml:"link,omitempty"`
	MTU         int          `yaml:"mtu,omitempty"`
	DHCP4       bool         `yaml:"dhcp4,omitempty"`
	DHCP6       bool         `yaml:"dhcp6,omitempty"`
	Addresses   []yamlString `yaml:"addresses,omitempty"`
	Routes      []route      `yaml:"routes,omitempty"`
	Nameservers struct {
		Addresses []yamlString `yaml:"addresses"`
	} `yaml:"nameservers,omitempty"`
}

type route struct {
	To  yamlString `yaml:"to"`
	Via yamlString `yaml:"via"`
}

func newNetworkConfig(n *machine.Network) networkConfig {
	c := networkConfig{Version: 2, Ethernets: map[string]*device{}}
	// Without netplan, cloud-init uses the key of a device that has no MAC as its name.
	name, topDevice := "eth0", &device{MTU: n.MTU}
	switch {
	case n.Bond != "":
		name = "bond0"
		topDevice.Parameters.Mode, topDevice.Parameters.MonitorMS = yamlString(n.Bond), 100
		for i, mac := range n.MACs {
			port, portName := &device{MTU: n.MTU}, "eth"+strconv.Itoa(i)
			port.Match.MAC = yamlString(mac)
			c.Ethernets[portName] = port
			topDevice.Interfaces = append(topDevice.Interfaces, yamlString(portName))
		}
		c.Bonds = map[string]*device{name: topDevice}
	case len(n.MACs) > 0:
		topDevice.Match.MAC = yamlString(n.MACs[0])
		c.Ethernets[name] = topDevice
	default:
		topDevice.Match.Name = "e*"
		c.Ethernets[name] = topDevice
	}
	if n.VLAN != 0 {
		topDevice = &device{ID: n.VLAN, Link: yamlString(name), MTU: n.MTU}
		c.VLANs = map[string]*device{"vlan" + strconv.Itoa(n.VLAN): topDevice}
	}
	topDevice.setAddresses(n)
	return c
}

func (d *device) setAddresses(n *machine.Network) {
	static4 := slices.ContainsFunc(n.Addresses, func(p netip.Prefix) bool { return p.Addr().Is4() })
	d.DHCP4, d.DHCP6 = n.DHCP && !static4, n.DHCP && static4
	for _, address := range n.Addresses {
		d.Addresses = append(d.Addresses, yamlString(address.String()))
	}
	for _, gateway := range n.Gateways {
		defaultRoute := netip.PrefixFrom(gateway, 0).Masked()
		d.Routes = append(d.Routes, route{To: yamlString(defaultRoute.String()), Via: yamlString(gateway.String())})
	}
	for _, server := range n.Nameservers {
		d.Nameservers.Addresses = append(d.Nameservers.Addresses, yamlString(server.String()))
	}
}
