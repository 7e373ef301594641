package vnet

import (
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/insomniacslk/dhcp/iana"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

// infiniteLifetime is the infinite lease lifetime, so that a guest's clock may jump.
const infiniteLifetime = math.MaxUint32

// handleAutoconfiguration responds to DHCP, DHCPv6 and router solicitations. It identifies the guest by the port p, regardless of the
// identifier that its client sends.
func (n *Network) handleAutoconfiguration(p *Port, frame header.Ethernet) {
	request, ok := parsePacket(frame)
	if !ok {
		return
	}
	for _, ip := range p.leases {
		router, ok := n.FindRouter(ip)
		if !ok || ip.Is4() != request.source.Is4() {
			continue
		}
		reply := packet{source: hostLinkLocal, destination: request.source, sourcePort: request.destinationPort, destinationPort: request.sourcePort}
		switch {
		case ip.Is4() && request.destinationPort == dhcpv4.ServerPort:
			reply.source, reply.destination = router.Addr(), netip.AddrFrom4([4]byte{255, 255, 255, 255})
			reply.payload = buildDHCPv4Reply(request.payload, ip, router)
		case ip.Is6() && request.destinationPort == dhcpv6.DefaultServerPort:
			reply.payload = buildDHCPv6Reply(request.payload, ip, router)
		case request.isICMP() && header.ICMPv6(request.payload).Type() == header.ICMPv6RouterSolicit:
			reply.destination, reply.payload = netip.IPv6LinkLocalAllNodes(), buildRouterAdvertisement(router)
		}
		if reply.payload != nil {
			p.sendFrame(reply.encodeFrame(frame.SourceAddress()))
		}
	}
}

func buildDHCPv4Reply(message []byte, ip netip.Addr, router netip.Prefix) []byte {
	request, err := dhcpv4.FromBytes(message)
	if err != nil {
		return nil
	}
	var replyType dhcpv4.MessageType
	switch requestedIP := request.RequestedIPAddress(); {
	case request.MessageType() == dhcpv4.MessageTypeDiscover:
		replyType = dhcpv4.MessageTypeOffer
	case request.MessageType() != dhcpv4.MessageTypeRequest:
		return nil
	case requestedIP == nil || requestedIP.Equal(ip.AsSlice()):
		replyType = dhcpv4.MessageTypeAck
	default:
		replyType = dhcpv4.MessageTypeNak
	}
	serverIP := net.IP(router.Addr().AsSlice())
	reply, err := dhcpv4.NewReplyFromRequest(request,
		dhcpv4.WithMessageType(replyType), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(serverIP)),
		dhcpv4.WithYourIP(ip.AsSlice()), dhcpv4.WithNetmask(net.CIDRMask(router.Bits(), 32)),
		dhcpv4.WithRouter(serverIP), dhcpv4.WithDNS(serverIP), dhcpv4.WithLeaseTime(infiniteLifetime))
	if err != nil {
		return nil
	}
	return reply.ToBytes()
}

func buildDHCPv6Reply(message []byte, ip netip.Addr, router netip.Prefix) []byte {
	request, err := dhcpv6.MessageFromBytes(message)
	if err != nil || request.Options.OneIANA() == nil {
		return nil
	}
	newReply := dhcpv6.NewReplyFromMessage
	if request.MessageType == dhcpv6.MessageTypeSolicit && request.GetOneOption(dhcpv6.OptionRapidCommit) == nil {
		newReply = dhcpv6.NewAdvertiseFromSolicit
	}
	reply, err := newReply(request,
		dhcpv6.WithServerID(&dhcpv6.DUIDLL{HWType: iana.HWTypeEthernet, LinkLayerAddr: net.HardwareAddr(hostMAC)}),
		dhcpv6.WithIAID(request.Options.OneIANA().IaId), dhcpv6.WithDNS(router.Addr().AsSlice()),
		dhcpv6.WithIANA(dhcpv6.OptIAAddress{
			IPv6Addr: ip.AsSlice(), PreferredLifetime: infiniteLifetime * time.Second, ValidLifetime: infiniteLifetime * time.Second,
		}))
	if err != nil {
		return nil
	}
	return reply.ToBytes()
}

// buildRouterAdvertisement returns a router advertisement that declares the host as the default router and the subnet as on-link,
// and directs guests to DHCPv6 for their addresses (RFC 4861, 4.2 and 4.6.2).
func buildRouterAdvertisement(router netip.Prefix) []byte {
	const managed, onLink, prefixOption = 0x80, 0x80, 3
	lifetime := binary.BigEndian.AppendUint32(nil, infiniteLifetime)
	return slices.Concat(
		[]byte{byte(header.ICMPv6RouterAdvert), 0, 0, 0, 64, managed, 0xff, 0xff}, make([]byte, 8),
		[]byte{prefixOption, 4, byte(router.Bits()), onLink}, lifetime, lifetime, make([]byte, 4), router.Masked().Addr().AsSlice())
}
