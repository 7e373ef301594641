//go:build !linux

package kube

import (
	"errors"
	"net"
)

func setUserTimeout(*net.TCPConn) error { return errors.ErrUnsupported }
