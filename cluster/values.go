package cluster

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
)

// Version is a Kubernetes 1.x release.
type Version struct{ Minor, Patch int }

// String returns the version without a leading v.
func (v Version) String() string { return fmt.Sprintf("1.%d.%d", v.Minor, v.Patch) }

// HostPort is a DNS name or address with a port. The zero value means none.
type HostPort struct {
	Host string
	Port int
}

// String returns host:port.
func (h HostPort) String() string { return net.JoinHostPort(h.Host, strconv.Itoa(h.Port)) }

// Address is a node's address. Bits is its prefix length, or 0 when DHCP assigns it.
type Address struct {
	IP   netip.Addr
	Bits int
}

// IsStatic reports whether the machine sets the address itself.
func (a Address) IsStatic() bool { return a.Bits != 0 }

// Prefix returns a static address with its prefix length.
func (a Address) Prefix() netip.Prefix { return netip.PrefixFrom(a.IP, a.Bits) }

// MAC is a hardware address in lower case, with colons.
type MAC string

// PortRange is an inclusive range of ports.
type PortRange struct{ First, Last int }

// String returns first-last, or the one port.
func (r PortRange) String() string {
	if r.First == r.Last {
		return strconv.Itoa(r.First)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// Ports is a range of tcp, udp or sctp ports.
type Ports struct {
	PortRange
	Protocol string
}

// Taint is a Node's taint.
type Taint struct{ Key, Value, Effect string }

// Args maps a flag's name, without dashes, to its value. A nil value removes the flag.
type Args map[string]*string

// File is a local file that the cluster file names. The zero value means none.
type File struct {
	// Path is the unresolved path from the cluster file.
	Path string
	Data []byte
	// IsPrivate is set if the local file is not world-readable.
	IsPrivate bool
}

// Secret is a value that was specified inline, or read from the environment or a file.
// It prints as a placeholder; convert it to a string to get the value.
type Secret string

// String hides the value.
func (Secret) String() string { return "(secret)" }

// SizeMatch is an inclusive range of disk sizes in bytes. A Max of 0 means no upper bound.
type SizeMatch struct {
	Min int64 `json:"min,omitzero"`
	Max int64 `json:"max,omitzero"`
}
