package kube

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// setUserTimeout closes conn when sent data stays unacknowledged for dialTimeout. TCP sends no keep-alive
// probes in that state, and would retransmit for 15 minutes.
func setUserTimeout(conn *net.TCPConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(dialTimeout.Milliseconds()))
	})
	return errors.Join(controlErr, err)
}
