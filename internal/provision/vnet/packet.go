package vnet

import (
	"net/netip"
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

// packet is a UDP datagram or, without ports, an ICMPv6 message.
type packet struct {
	source, destination         netip.Addr
	sourcePort, destinationPort uint16
	payload                     []byte
}

func (p packet) isICMP() bool { return p.destinationPort == 0 }

func parsePacket(frame header.Ethernet) (p packet, ok bool) {
	var ip header.Network
	switch body := frame[header.EthernetMinimumSize:]; {
	case frame.Type() == header.IPv4ProtocolNumber && header.IPv4(body).IsValid(len(body)):
		ip = header.IPv4(body)
	case frame.Type() == header.IPv6ProtocolNumber && header.IPv6(body).IsValid(len(body)):
		ip = header.IPv6(body)
	default:
		return p, false
	}
	source := ip.SourceAddress()
	p.source, _ = netip.AddrFromSlice(source.AsSlice())
	p.payload = ip.Payload()
	if len(p.payload) < header.UDPMinimumSize {
		return p, false
	}
	if ip.TransportProtocol() != header.UDPProtocolNumber {
		return p, p.source.Is6() && ip.TransportProtocol() == header.ICMPv6ProtocolNumber
	}
	udp := header.UDP(p.payload)
	p.sourcePort, p.destinationPort, p.payload = udp.SourcePort(), udp.DestinationPort(), udp.Payload()
	return p, !p.isICMP()
}

// encodeFrame encodes the packet as an Ethernet frame from the host to the MAC destinationMAC.
func (p packet) encodeFrame(destinationMAC tcpip.LinkAddress) []byte {
	source, destination := toStackAddress(p.source), toStackAddress(p.destination)
	transport, body := header.ICMPv6ProtocolNumber, p.payload
	setChecksum := header.ICMPv6(body).SetChecksum
	if !p.isICMP() {
		transport, body = header.UDPProtocolNumber, append(make([]byte, header.UDPMinimumSize), body...)
		header.UDP(body).Encode(&header.UDPFields{SrcPort: p.sourcePort, DstPort: p.destinationPort, Length: uint16(len(body))})
		setChecksum = header.UDP(body).SetChecksum
	}
	setChecksum(^checksum.Checksum(body, header.PseudoHeaderChecksum(transport, source, destination, uint16(len(body)))))

	var ip []byte
	if p.source.Is4() {
		h := make(header.IPv4, header.IPv4MinimumSize)
		h.Encode(&header.IPv4Fields{TotalLength: uint16(len(h) + len(body)), TTL: 64, Protocol: uint8(transport), SrcAddr: source, DstAddr: destination})
		h.SetChecksum(^h.CalculateChecksum())
		ip = h
	} else {
		ip = make([]byte, header.IPv6MinimumSize)
		header.IPv6(ip).Encode(&header.IPv6Fields{
			PayloadLength: uint16(len(body)), TransportProtocol: transport, HopLimit: header.NDPHopLimit, SrcAddr: source, DstAddr: destination,
		})
	}
	ethernet := make(header.Ethernet, header.EthernetMinimumSize)
	ethernet.Encode(&header.EthernetFields{SrcAddr: hostMAC, DstAddr: destinationMAC, Type: getNetworkProtocol(p.source)})
	return slices.Concat([]byte(ethernet), ip, body)
}
