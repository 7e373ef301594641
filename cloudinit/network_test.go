package cloudinit

import (
	"net/netip"
	"testing"

	"github.com/kubekiln/kubekiln/machine"
)

func TestNetworkConfig(t *testing.T) {
	actual := mustRender(t, &machine.Machine{Network: &machine.Network{
		MACs: []string{"52:54:00:12:34:56", "52:54:00:12:34:57"}, Bond: "802.3ad", VLAN: 10, MTU: 9000,
		Addresses:   []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24"), netip.MustParsePrefix("2001:db8::11/64")},
		Gateways:    []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")},
		Nameservers: []netip.Addr{netip.MustParseAddr("192.0.2.1")},
	}}).NetworkConfig
	const expected = `version: 2
ethernets:
  eth0:
    match:
      macaddress: "52:54:00:12:34:56"
    mtu: 9000
  eth1:
    match:
      macaddress: "52:54:00:12:34:57"
    mtu: 9000
bonds:
  bond0:
    interfaces:
    - eth0
    - eth1
    parameters:
      mode: "802.3ad"
      mii-monitor-interval: 100
    mtu: 9000
vlans:
  vlan10:
    id: 10
    link: bond0
    mtu: 9000
    addresses:
    - "192.0.2.11/24"
    - "2001:db8::11/64"
    routes:
    - to: "0.0.0.0/0"
      via: "192.0.2.1"
    - to: "::/0"
      via: "2001:db8::1"
    nameservers:
      addresses:
      - "192.0.2.1"
`
	if string(actual) != expected {
		t.Errorf("got\n%s\nexpected\n%s", actual, expected)
	}
	if actual := mustRender(t, &machine.Machine{}).NetworkConfig; actual != nil {
		t.Errorf("got network-config\n%s\nexpected none for the default DHCP", actual)
	}
}
