package vip

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

const macLength = 6

// announceAddress notifies the hosts on link that ip is now at this machine's MAC address.
func announceAddress(link *net.Interface, ip netip.Addr) error {
	if len(link.HardwareAddr) != macLength {
		return nil
	}
	send := sendNeighborAdvertisement
	if ip.Is4() {
		send = sendGratuitousARP
	}
	if err := send(link, ip); err != nil {
		return fmt.Errorf("announce %s on %s: %w", ip, link.Name, err)
	}
	return nil
}

// sendGratuitousARP broadcasts a request for the machine's own address (RFC 5227, section 2.3).
func sendGratuitousARP(link *net.Interface, ip netip.Addr) error {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	ethernetIPv4Request := []byte{0, 1, 0x08, 0, macLength, net.IPv4len, 0, 1}
	packet := slices.Concat(ethernetIPv4Request, link.HardwareAddr, ip.AsSlice(), make([]byte, macLength), ip.AsSlice())
	destination := &unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP)),
		Ifindex:  link.Index, Halen: macLength,
	}
	copy(destination.Addr[:], bytes.Repeat([]byte{0xff}, macLength))
	return unix.Sendto(fd, packet, 0, destination)
}

// sendNeighborAdvertisement sends an unsolicited neighbor advertisement (RFC 4861, section 7.2.6).
func sendNeighborAdvertisement(link *net.Interface, ip netip.Addr) error {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_ICMPV6)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// Receivers discard an advertisement with a hop limit below 255, because it may have crossed a router.
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, 255); err != nil {
		return err
	}
	if err := unix.Bind(fd, &unix.SockaddrInet6{Addr: ip.As16()}); err != nil {
		return err
	}
	const advertisement, override, targetMACOption = 136, 0x20, 2
	// The kernel fills in the checksum.
	header := []byte{advertisement, 0, 0, 0, override, 0, 0, 0}
	packet := slices.Concat(header, ip.AsSlice(), []byte{targetMACOption, 1}, link.HardwareAddr)
	return unix.Sendto(fd, packet, 0, &unix.SockaddrInet6{Addr: netip.IPv6LinkLocalAllNodes().As16(), ZoneId: uint32(link.Index)})
}
