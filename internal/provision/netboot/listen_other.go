//go:build !linux

package netboot

import (
	"context"
	"errors"
)

// Listen returns an error, because only Linux can bind the sockets to one interface and share the DHCP port.
func Listen(context.Context, string, uint16) (*Sockets, error) {
	return nil, errors.New("serve runs on Linux only: on other systems, serve the files of `image --format pxe` from another boot server")
}
