package netboot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"
)

// Listen opens the server's sockets, which receive packets only from the interface interfaceName.
func Listen(ctx context.Context, interfaceName string, httpPort uint16) (*Sockets, error) {
	s := &Sockets{}
	err := s.findAddresses(interfaceName)
	if err == nil {
		err = s.openSockets(ctx, interfaceName, httpPort)
	}
	if errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.EPERM) {
		err = fmt.Errorf("%w: ports 67 and 69 need root or CAP_NET_BIND_SERVICE", err)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("listen on %s: %w", interfaceName, err)
	}
	return s, nil
}

func (s *Sockets) findAddresses(interfaceName string) error {
	device, err := net.InterfaceByName(interfaceName)
	if err != nil {
		return err
	}
	addresses, err := device.Addrs()
	if err != nil {
		return err
	}
	for _, address := range addresses {
		prefix, err := netip.ParsePrefix(address.String())
		switch ip := prefix.Addr(); {
		case err != nil:
			return err
		case ip.Is4() && !s.IPv4.IsValid():
			s.IPv4 = ip
		case ip.Is6() && ip.IsGlobalUnicast() && !s.IPv6.IsValid():
			s.IPv6 = ip
		}
	}
	if !s.IPv4.IsValid() {
		return errors.New("the interface has no IPv4 address")
	}
	return nil
}

func (s *Sockets) openSockets(ctx context.Context, interfaceName string, httpPort uint16) (err error) {
	config := net.ListenConfig{Control: func(_, address string, socket syscall.RawConn) error {
		var err error
		controlErr := socket.Control(func(fd uintptr) {
			if err = syscall.BindToDevice(int(fd), interfaceName); err == nil && address == dhcpAddress {
				err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
			}
		})
		return errors.Join(controlErr, err)
	}}
	if s.dhcp, err = config.ListenPacket(ctx, "udp4", dhcpAddress); err != nil {
		return err
	}
	if s.pxe, err = config.ListenPacket(ctx, "udp4", netip.AddrPortFrom(s.IPv4, pxePort).String()); err != nil {
		return err
	}
	if s.tftp, err = config.ListenPacket(ctx, "udp4", netip.AddrPortFrom(s.IPv4, tftpPort).String()); err != nil {
		return err
	}
	s.http, err = config.Listen(ctx, "tcp", ":"+strconv.Itoa(int(httpPort)))
	return err
}

const (
	// dhcpAddress receives only broadcasts, so a DHCP server on this host still receives its unicast renewals.
	dhcpAddress = "255.255.255.255:67"
	pxePort     = 4011
	tftpPort    = 69
)
