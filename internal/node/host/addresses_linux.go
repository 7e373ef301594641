package host

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Address is an IP address of the machine, with its prefix length.
type Address struct {
	netip.Prefix
	LinkIndex int
}

// ListAddresses lists the addresses that can identify the machine. It excludes tentative addresses, IPv6 privacy addresses, and
// deprecated addresses such as the VIP.
func ListAddresses() ([]Address, error) {
	all, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list the machine's addresses: %w", err)
	}
	var addresses []Address
	for _, a := range all {
		prefix := ToPrefix(a.IPNet)
		excludedFlags := unix.IFA_F_TENTATIVE | unix.IFA_F_DEPRECATED
		if prefix.Addr().Is6() {
			excludedFlags |= unix.IFA_F_TEMPORARY
		}
		if a.Flags&excludedFlags == 0 {
			addresses = append(addresses, Address{prefix, a.LinkIndex})
		}
	}
	return addresses, nil
}

// FindInterfaceByAddress returns the network interface that has the address ip.
func FindInterfaceByAddress(ip netip.Addr) (*net.Interface, error) {
	addresses, err := ListAddresses()
	if err != nil {
		return nil, err
	}
	for _, a := range addresses {
		if a.Addr() == ip {
			return net.InterfaceByIndex(a.LinkIndex)
		}
	}
	return nil, fmt.Errorf("no interface has the address %s", ip)
}

// ToPrefix converts from the type that netlink uses.
func ToPrefix(n *net.IPNet) netip.Prefix {
	ip, _ := netip.AddrFromSlice(n.IP)
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(ip.Unmap(), bits)
}

// ToIPNet converts to the type that netlink uses.
func ToIPNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// ToHostIPNet returns the /32 or /128 network that contains only ip.
func ToHostIPNet(ip netip.Addr) *net.IPNet { return ToIPNet(netip.PrefixFrom(ip, ip.BitLen())) }
