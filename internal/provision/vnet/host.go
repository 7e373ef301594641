package vnet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/link/ethernet"
	"gvisor.dev/gvisor/pkg/tcpip/network/arp"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
)

const (
	hostNIC tcpip.NICID       = 1
	hostMAC tcpip.LinkAddress = "\x02kiln\x01"
	mtu                       = 1500
)

var hostLinkLocal = netip.AddrFrom16([16]byte{0: 0xfe, 1: 0x80, 15: 1})

// startHost attaches a TCP/IP stack to the switch. It routes between the subnets and has no default route, so a guest's
// connection to an external address fails immediately.
func (n *Network) startHost() error {
	// Neighbour entries are probed often, so that the failover of a virtual IP is detected within seconds.
	neighbours := stack.DefaultNUDConfigurations()
	neighbours.BaseReachableTime, neighbours.DelayFirstProbeTime = 2*time.Second, time.Second
	n.stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{arp.NewProtocol, ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
		NUDConfigs:         neighbours,
	})
	context.AfterFunc(n.ctx, n.stack.Close)
	link := channel.New(queueLength, mtu+header.EthernetMinimumSize, hostMAC)
	for _, err := range []tcpip.Error{
		n.stack.CreateNIC(hostNIC, ethernet.New(link)),
		n.stack.SetForwardingDefaultAndAllNICs(ipv4.ProtocolNumber, true),
		n.stack.SetForwardingDefaultAndAllNICs(ipv6.ProtocolNumber, true),
	} {
		if err != nil {
			return fmt.Errorf("set up TCP/IP: %s", err)
		}
	}
	n.Attach(linkDevice{n.ctx, link})
	hostAddresses := slices.Clone(n.config.Aliases)
	for _, router := range append(n.config.Routers, netip.PrefixFrom(hostLinkLocal, 64)) {
		subnet := tcpip.AddressWithPrefix{Address: toStackAddress(router.Addr()), PrefixLen: router.Bits()}.Subnet()
		n.stack.AddRoute(tcpip.Route{Destination: subnet, NIC: hostNIC})
		hostAddresses = append(hostAddresses, router.Addr())
	}
	slices.SortFunc(hostAddresses, netip.Addr.Compare)
	for _, ip := range slices.Compact(hostAddresses) {
		if err := errors.Join(n.addHostAddress(ip), n.serveDNS(ip)); err != nil {
			return err
		}
	}
	return nil
}

// addHostAddress adds ip to the host's addresses.
func (n *Network) addHostAddress(ip netip.Addr) error {
	address := tcpip.ProtocolAddress{Protocol: getNetworkProtocol(ip), AddressWithPrefix: toStackAddress(ip).WithPrefix()}
	switch err := n.stack.AddProtocolAddress(hostNIC, address, stack.AddressProperties{}).(type) {
	case nil, *tcpip.ErrDuplicateAddress:
		return nil
	default:
		return fmt.Errorf("add the address %s: %s", ip, err)
	}
}

// Listen accepts TCP connections from guests at any address that no guest uses.
func (n *Network) Listen(localAddress netip.AddrPort) (net.Listener, error) {
	if err := n.addHostAddress(localAddress.Addr()); err != nil {
		return nil, err
	}
	l, err := gonet.ListenTCP(n.stack, toFullAddress(localAddress), getNetworkProtocol(localAddress.Addr()))
	if err != nil {
		return nil, err
	}
	n.closeOnShutdown(l)
	return l, nil
}

// Dial opens a TCP connection to a guest's address and port. Its signature matches http.Transport.DialContext.
func (n *Network) Dial(ctx context.Context, _, target string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(target)
	if err != nil {
		return nil, err
	}
	router, ok := n.FindRouter(to.Addr())
	if !ok {
		return nil, fmt.Errorf("dial %s: the address is not on the private network", to)
	}
	conn, err := gonet.DialTCPWithBind(ctx, n.stack, toFullAddress(netip.AddrPortFrom(router.Addr(), 0)), toFullAddress(to), getNetworkProtocol(to.Addr()))
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func toStackAddress(ip netip.Addr) tcpip.Address { return tcpip.AddrFromSlice(ip.AsSlice()) }

func toFullAddress(localAddress netip.AddrPort) tcpip.FullAddress {
	return tcpip.FullAddress{NIC: hostNIC, Addr: toStackAddress(localAddress.Addr()), Port: localAddress.Port()}
}

func getNetworkProtocol(ip netip.Addr) tcpip.NetworkProtocolNumber {
	if ip.Is4() {
		return ipv4.ProtocolNumber
	}
	return ipv6.ProtocolNumber
}

// linkDevice adapts a link endpoint to the io.ReadWriteCloser that Attach takes.
type linkDevice struct {
	ctx  context.Context
	link *channel.Endpoint
}

func (c linkDevice) Read(frame []byte) (int, error) {
	packet := c.link.ReadContext(c.ctx)
	if packet == nil {
		return 0, io.EOF
	}
	defer packet.DecRef()
	size := 0
	for _, chunk := range packet.AsSlices() {
		size += copy(frame[size:], chunk)
	}
	return size, nil
}

func (c linkDevice) Write(frame []byte) (int, error) {
	// The stack would route a flooded frame that is addressed to another station.
	if to := header.Ethernet(frame).DestinationAddress(); to == c.link.LinkAddress() || header.IsMulticastEthernetAddress(to) {
		packet := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(frame)})
		c.link.InjectInbound(0, packet)
		packet.DecRef()
	}
	return len(frame), nil
}

func (linkDevice) Close() error { return nil }
