// Package netboot boots machines over the network: proxyDHCP alongside the site's DHCP server, TFTP for
// the first loader, and HTTP for everything else.
package netboot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/extent"
)

// Machine is a named node, or represents every unlisted machine.
type Machine struct {
	// Name is empty for unlisted machines.
	Name string
	MACs []cluster.MAC
	Arch string
	// Addresses are the only source addresses that may fetch a named node's config.
	Addresses []netip.Addr
	// Files returns the files of a network boot by name, loaders included. None contains a secret.
	Files func(Installer) (map[string]extent.Map, error)
	// Config returns the Ignition config.
	Config func() ([]byte, error)
}

// Installer contains the parameters that the server passes to a machine's installer.
type Installer struct {
	ConfigURL, ReportURL string
	// Entry has the pending reinstall request, if there is one.
	Entry Entry
}

// Server serves network boot requests on one network.
type Server struct {
	// Nodes maps a MAC to its machine, or to nil if the MAC is listed but not served.
	Nodes map[cluster.MAC]*Machine
	// Unlisted, if set, is served to any other MAC.
	Unlisted *Machine
	State    State
	// Log reports each machine's progress.
	Log func(format string, args ...any)

	sockets *Sockets

	mu sync.Mutex
	// lastLogLines stores the last log line for each machine, because firmware repeats its requests.
	lastLogLines map[string]string
}

// Sockets are the server's open sockets on one interface.
type Sockets struct {
	// IPv4 is the interface's address. IPv6 is its global one, if it has one.
	IPv4, IPv6 netip.Addr

	dhcp, pxe, tftp net.PacketConn
	http            net.Listener
}

// Close closes the sockets.
func (s *Sockets) Close() {
	for _, socket := range []interface{ Close() error }{s.dhcp, s.pxe, s.tftp, s.http} {
		if socket != nil {
			socket.Close()
		}
	}
}

// URL returns the HTTP server's URL at one of its addresses.
func (s *Sockets) URL(ip netip.Addr) string {
	return "http://" + netip.AddrPortFrom(ip, s.http.Addr().(*net.TCPAddr).AddrPort().Port()).String()
}

// Serve handles requests on the sockets until ctx is done or one of them fails.
func (s *Server) Serve(ctx context.Context, sockets *Sockets) error {
	s.sockets = sockets
	group, running := errgroup.WithContext(ctx)
	context.AfterFunc(running, sockets.Close)
	group.Go(func() error { return s.serveDHCP(sockets.dhcp) })
	group.Go(func() error { return s.serveDHCP(sockets.pxe) })
	group.Go(func() error { return s.serveTFTP(running, sockets.tftp) })
	group.Go(func() error { return s.serveHTTP(running, sockets.http) })
	err := group.Wait()
	if ctx.Err() != nil {
		return nil //nolint:nilerr // Cancellation closes the sockets, so the error is expected.
	}
	return fmt.Errorf("serve: %w", err)
}

// client is a machine and the MAC that sent its request.
type client struct {
	*Machine
	mac cluster.MAC
}

var errNotFound = errors.New("not found")

// findClient returns the machine whose MAC is address, written with colons or dashes.
func (s *Server) findClient(address string) (client, error) {
	hardware, err := net.ParseMAC(address)
	if err != nil || len(hardware) != 6 {
		return client{}, errNotFound
	}
	mac := cluster.MAC(hardware.String())
	m, listed := s.Nodes[mac]
	if !listed {
		m = s.Unlisted
	}
	if m == nil {
		return client{}, errNotFound
	}
	return client{m, mac}, nil
}

func (c client) String() string {
	if c.Name == "" {
		return string(c.mac)
	}
	return c.Name
}

// getIdentity returns the client's key in the State.
func (c client) getIdentity() Identity {
	if c.Name == "" {
		return Identity{MACs: []cluster.MAC{c.mac}}
	}
	return Identity{c.Name, c.MACs}
}

// getFilePath returns the server path of one of the client's files.
func (c client) getFilePath(file string) string {
	return strings.ReplaceAll(string(c.mac), ":", "-") + "/" + file
}

// logClientStatus logs a line about clientName, with unprintable characters replaced, unless it equals that client's previous line.
func (s *Server) logClientStatus(clientName, format string, args ...any) {
	const maxTrackedClients = 4096
	line := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, fmt.Sprintf(format, args...))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastLogLines[clientName] == line {
		return
	}
	if s.lastLogLines == nil || len(s.lastLogLines) >= maxTrackedClients {
		s.lastLogLines = map[string]string{}
	}
	s.lastLogLines[clientName] = line
	s.Log("%s: %s", clientName, line)
}
