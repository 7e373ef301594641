//go:build linux

package netns

import (
	"fmt"
	"testing"
)

// Bridge is the device that connects a Segment's namespace to the segment.
const Bridge = "lan"

// Segment is a switch that can be partitioned in two. Its namespace is also a host on the segment.
type Segment struct {
	*Namespace
	hosts []*Host
}

// NewSegment creates a segment with no hosts.
func NewSegment(t testing.TB) *Segment {
	t.Helper()
	s := &Segment{Namespace: createNamespace(t)}
	// Hosts are closed in this cleanup, so that it runs after any later cleanup that removes them.
	t.Cleanup(func() {
		for _, h := range s.hosts {
			h.file.Close()
		}
		s.file.Close()
	})
	// A bridge without a configured MAC uses a port's, and changes it when that port is removed.
	s.RunIP("link add "+Bridge+" address 02:00:00:00:00:01 up type bridge mcast_snooping 0", "link add island up type bridge mcast_snooping 0")
	return s
}

// Host is a namespace whose eth0 is connected to a segment.
type Host struct {
	*Namespace
	segment *Segment
	port    string
}

// AddHost adds a host. Its eth0 is down and has no IP address.
func (s *Segment) AddHost(mac string) *Host {
	s.t.Helper()
	h := &Host{Namespace: createNamespace(s.t), segment: s, port: fmt.Sprint("port", len(s.hosts))}
	s.hosts = append(s.hosts, h)
	s.RunIP(fmt.Sprintf("link add %s master %s up type veth peer name eth0 address %s netns %s", h.port, Bridge, mac, h.Path()))
	return h
}

// SetPartitioned isolates the host from the segment, or reconnects it. Isolated hosts can reach only each other.
func (h *Host) SetPartitioned(isolated bool) {
	h.t.Helper()
	bridge := Bridge
	if isolated {
		bridge = "island"
	}
	h.segment.RunIP("link set " + h.port + " master " + bridge)
}

// Remove disconnects the host and closes its namespace.
func (h *Host) Remove() {
	h.t.Helper()
	h.segment.RunIP("link delete " + h.port)
	h.file.Close()
}
