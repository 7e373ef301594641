package firewall

import (
	"net/netip"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
)

// policy contains the input and forward rules. In every backend, replies and packets that a Service or host port has
// redirected are accepted first. Then the first matching rule applies, and a packet that matches no rule is dropped.
type policy struct{ input, forward []rule }

// rule matches packets. An empty field matches all.
type rule struct {
	name     string
	from, to []netip.Prefix
	protocol string
	ports    []cluster.PortRange
	drop     bool
}

// Protocols without ports are specified by number, because resolving their names needs /etc/protocols.
const (
	icmp   = "1"
	ipip   = "4"
	icmpv6 = "58"
	tcp    = "tcp"
	udp    = "udp"
)

type family int

const (
	anyFamily family = 0
	ipv4      family = 4
	ipv6      family = 6
)

// listFamilies lists the IP families for which the rule must be written.
func (r rule) listFamilies() []family {
	if len(r.from)+len(r.to) == 0 {
		return []family{anyFamily}
	}
	return slices.DeleteFunc([]family{ipv4, ipv6}, func(f family) bool { return !r.appliesToFamily(f) })
}

func (r rule) appliesToFamily(f family) bool {
	return (len(r.from) == 0 || len(f.formatPrefixes(r.from)) > 0) && (len(r.to) == 0 || len(f.formatPrefixes(r.to)) > 0)
}

// formatPrefixes returns the elements of ranges that belong to f, as strings.
func (f family) formatPrefixes(ranges []netip.Prefix) []string {
	var values []string
	for _, p := range ranges {
		switch {
		case p.Addr().Is4() != (f == ipv4):
		case p.IsSingleIP():
			values = append(values, p.Addr().String())
		default:
			values = append(values, p.String())
		}
	}
	return values
}

func (r rule) formatPorts() []string {
	values := make([]string, len(r.ports))
	for i, p := range r.ports {
		values[i] = p.String()
	}
	return values
}

// defaultToWildcard returns one empty string if values is empty, for backends that accept one value per rule.
func defaultToWildcard(values []string) []string {
	if len(values) == 0 {
		return []string{""}
	}
	return values
}
