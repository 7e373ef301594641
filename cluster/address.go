package cluster

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
)

func parseIP(s string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(s)
	if err != nil || ip.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("%s is not an IP address; use one such as 192.0.2.1 or 2001:db8::1", quoteRedacted(s))
	}
	return ip.Unmap(), nil
}

// parseCIDR parses a CIDR range. A bare IP address is a single-address range.
func parseCIDR(s string) (netip.Prefix, error) {
	if ip, err := parseIP(s); err == nil {
		return netip.PrefixFrom(ip, ip.BitLen()), nil
	}
	p, err := netip.ParsePrefix(s)
	if err != nil || p.Addr().Is4In6() {
		return p, fmt.Errorf("%s is not a CIDR range; use one such as 192.0.2.0/24, or several as a list", quoteRedacted(s))
	}
	if p != p.Masked() {
		return p, fmt.Errorf("%s has host bits set; use the network address, %s", s, p.Masked())
	}
	return p, nil
}

func parseAddress(s string) (Address, error) {
	var a Address
	if p, err := netip.ParsePrefix(s); err == nil && p.Bits() > 0 && !p.Addr().Is4In6() {
		a = Address{IP: p.Addr(), Bits: p.Bits()}
	} else if a.IP, err = parseIP(s); err != nil {
		return a, fmt.Errorf("%s is not an address; write 192.0.2.11/24 for a static address, or 192.0.2.11 if DHCP assigns it", quoteRedacted(s))
	}
	if !a.IP.IsGlobalUnicast() || a.IsStatic() && !isHostAddress(a.Prefix()) {
		return a, fmt.Errorf("%s cannot be a machine's address; use a unicast host address that other machines can reach", s)
	}
	return a, nil
}

// isHostAddress reports whether an address is neither the first nor the last of its IPv4 subnet.
func isHostAddress(p netip.Prefix) bool {
	return p.Addr().Is6() || p.Bits() >= 31 || p.Contains(p.Addr().Prev()) && p.Contains(p.Addr().Next())
}

func parseMAC(s string) (MAC, error) {
	mac, err := net.ParseMAC(s)
	if err != nil || len(mac) != 6 {
		return "", fmt.Errorf("%s is not a MAC address; use one such as 52:54:00:12:34:56", quoteRedacted(s))
	}
	return MAC(mac.String()), nil
}

// parseHostPort parses a host with an optional port. It also accepts a kubeconfig's server URL.
func parseHostPort(s string) (HostPort, error) {
	bare := strings.TrimSuffix(strings.TrimPrefix(s, "https://"), "/")
	var h HostPort
	if strings.ContainsAny(s, "@?") {
		return h, errors.New("contains credentials or a query; write only host or host:port")
	}
	host, port, err := net.SplitHostPort(bare)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(bare, "["), "]")
	} else if h.Port, err = parsePort(port); err != nil {
		return h, fmt.Errorf("%s has no valid port; write host:port, with a port from 1 to 65535", quoteRedacted(s))
	}
	h.Host, err = checkHost(host)
	return h, err
}

// checkHost returns an IP address or a DNS name in canonical form.
func checkHost(s string) (string, error) {
	if ip, err := parseIP(s); err == nil {
		return ip.String(), nil
	}
	name, err := checkDomain(s)
	if err != nil {
		return "", fmt.Errorf("%s is neither an IP address nor a DNS name; use one such as 192.0.2.5 or lb.example.com", quoteRedacted(s))
	}
	return name, nil
}

// checkDomain returns a DNS name in lower case and without a trailing dot.
func checkDomain(s string) (string, error) {
	name := strings.ToLower(strings.TrimSuffix(s, "."))
	// A name of only digits and dots is a mistyped address.
	valid := len(name) <= 253 && strings.Trim(name, "0123456789.") != ""
	for label := range strings.SplitSeq(name, ".") {
		valid = valid && isDNSLabel(label)
	}
	if !valid {
		return "", fmt.Errorf("%s is not a DNS name; use letters, digits and inner dashes, at most 63 between dots", quoteRedacted(s))
	}
	return name, nil
}

func isDNSLabel(s string) bool {
	return s != "" && len(s) <= 63 && strings.Trim(s, lowercase+digits+"-") == "" && strings.Trim(s, "-") == s
}

func parsePort(s string) (int, error) {
	return parseInt(strings.TrimSpace(s), []string{"1", "65535"})
}

func parsePortRange(s string) (PortRange, error) {
	from, to, isRange := strings.Cut(s, "-")
	if !isRange {
		to = from
	}
	first, errFirst := parsePort(from)
	last, errLast := parsePort(to)
	if errFirst != nil || errLast != nil {
		return PortRange{}, fmt.Errorf("%s is not a port or a range; write ports from 1 to 65535, such as 30000-32767", quoteRedacted(s))
	}
	if first > last {
		return PortRange{}, fmt.Errorf("%s has its first port above its last; use %d-%d", quoteRedacted(s), last, first)
	}
	return PortRange{first, last}, nil
}

func parsePorts(s string) (Ports, error) {
	numbers, protocol, named := strings.Cut(s, "/")
	if !named {
		protocol = "tcp"
	}
	ports, err := parsePortRange(numbers)
	if err == nil {
		protocol, err = parseEnum(protocol, "tcp", "udp", "sctp")
	}
	return Ports{ports, protocol}, err
}

func getFamilyName(ip netip.Addr) string {
	if ip.Is4() {
		return "IPv4"
	}
	return "IPv6"
}
