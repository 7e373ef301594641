//go:build linux

package netns

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// CanReach reports whether a tcp or udp packet from the local address from arrives at to within timeout. ECONNREFUSED counts as
// arrival, so no listener is needed: a firewall that drops the packet sends no response.
func (ns *Namespace) CanReach(protocol string, from netip.Addr, to netip.AddrPort, timeout time.Duration) bool {
	dialer := net.Dialer{Timeout: timeout, LocalAddr: &net.TCPAddr{IP: from.AsSlice()}}
	if protocol == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: from.AsSlice()}
	}
	err := ns.Do(func() error {
		conn, err := dialer.Dial(protocol, to.String())
		if err != nil {
			return err
		}
		defer conn.Close()
		if protocol == "udp" {
			_, err = conn.Write([]byte{0})
			if err = errors.Join(err, conn.SetDeadline(time.Now().Add(timeout))); err == nil {
				_, err = conn.Read(make([]byte, 1))
			}
		}
		return err
	})
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return false
	}
	if err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
		ns.t.Errorf("%s from %s to %s: %v", protocol, from, to, err)
	}
	return true
}
