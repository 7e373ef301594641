package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

const (
	networkID = 1
	// A packet in the tunnel gains an Ethernet, a VXLAN, a UDP and an IP header.
	overheadIPv4 = 14 + 8 + 8 + 20
	overheadIPv6 = 14 + 8 + 8 + 40
)

// ensureDevice creates the tunnel device and sets it up. It is not bound to an interface, so its packets follow the
// machine's routes, also to other subnets.
func ensureDevice(local endpoint) (*netlink.Vxlan, error) {
	underlay, err := host.FindInterfaceByAddress(local.address)
	if err != nil {
		return nil, err
	}
	desired := &netlink.Vxlan{
		LinkAttrs: netlink.NewLinkAttrs(),
		VxlanId:   networkID, Port: config.OverlayPort, SrcAddr: local.address.AsSlice(), UDPCSum: true,
	}
	desired.Name, desired.HardwareAddr, desired.MTU = config.OverlayDevice, local.deriveMAC(), underlay.MTU-overheadIPv4
	if local.address.Is6() {
		desired.MTU = underlay.MTU - overheadIPv6
	}

	actual, err := netlink.LinkByName(desired.Name)
	if missing := errors.As(err, &netlink.LinkNotFoundError{}); err != nil && !missing {
		return nil, err
	}
	if actual != nil && bytes.Equal(actual.Attrs().HardwareAddr, desired.HardwareAddr) && actual.Attrs().MTU == desired.MTU {
		desired.Index = actual.Attrs().Index
	} else {
		if actual != nil {
			if err := netlink.LinkDel(actual); err != nil {
				return nil, fmt.Errorf("remove the old device: %w", err)
			}
		}
		if err := netlink.LinkAdd(desired); err != nil {
			return nil, fmt.Errorf("add the device: %w", err)
		}
	}
	if err := netlink.LinkSetUp(desired); err != nil {
		return nil, fmt.Errorf("bring the device up: %w", err)
	}
	return desired, syncAddresses(desired, local.pods)
}

// syncAddresses assigns the first address of each pod range to device. It is the node's source address for traffic to remote
// pods, so their replies return through the tunnel.
func syncAddresses(device netlink.Link, pods []netip.Prefix) error {
	present, err := netlink.AddrList(device, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("list the addresses: %w", err)
	}
	for _, p := range pods {
		if err := netlink.AddrReplace(device, &netlink.Addr{IPNet: host.ToHostIPNet(p.Addr()), Flags: unix.IFA_F_NODAD}); err != nil {
			return fmt.Errorf("add the address %s: %w", p.Addr(), err)
		}
	}
	for _, a := range present {
		ip := host.ToPrefix(a.IPNet).Addr()
		if ip.IsGlobalUnicast() && !slices.ContainsFunc(pods, func(p netip.Prefix) bool { return p.Addr() == ip }) {
			if err := netlink.AddrDel(device, &a); err != nil {
				return fmt.Errorf("remove the address %s: %w", ip, err)
			}
		}
	}
	return nil
}
