package netboot

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/pin/tftp/v3"

	"github.com/kubekiln/kubekiln/images/pxe"
)

// maxTransfers limits the number of sockets that unresponsive clients can keep open.
const maxTransfers = 1024

// serveTFTP serves the loaders and nothing else.
func (s *Server) serveTFTP(ctx context.Context, conn net.PacketConn) error {
	transfers := make(chan struct{}, maxTransfers)
	server := tftp.NewServer(func(path string, to io.ReaderFrom) error {
		mac, name, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
		c, err := s.findClient(mac)
		if err != nil || name != pxe.LoaderBIOS && name != pxe.LoaderUEFI {
			return errNotFound
		}
		select {
		case transfers <- struct{}{}:
			defer func() { <-transfers }()
		default:
			return errors.New("too many transfers")
		}
		content, err := s.loadFile(c, name, Installer{})
		if err != nil {
			return errNotFound
		}
		s.logClientStatus(c.String(), "fetching %s by TFTP", name)
		_, err = to.ReadFrom(content.Reader())
		return err
	}, nil)
	// A block and its headers must fit in one Ethernet frame: boot ROMs do not reassemble IP fragments.
	server.SetBlockSize(1468)
	context.AfterFunc(ctx, server.Shutdown)
	return server.Serve(conn)
}
