package host

import (
	"net/netip"
	"strings"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// resolverFiles are the files that may list the upstream DNS servers. The first may list a stub resolver on loopback, which in
// a pod is the pod itself, so CoreDNS would forward queries in a loop.
var resolverFiles = []string{
	"/etc/resolv.conf",
	"/run/systemd/resolve/resolv.conf",
	"/run/NetworkManager/no-stub-resolv.conf",
}

const noUpstreamResolvConf = `# This machine has no DNS server, and CoreDNS does not start without one.
# A link-local address without a zone fails immediately and sends nothing.
nameserver fe80::53`

// UpdateResolvConf copies the resolver file that lists the upstream servers to config.ResolvConf.
func (r Root) UpdateResolvConf() error {
	for _, path := range resolverFiles {
		text, err := r.Read(path)
		if err != nil {
			return err
		}
		if isUsableFromPods(text) {
			return r.WriteText(config.ResolvConf, text+"\n")
		}
	}
	return r.WriteText(config.ResolvConf, noUpstreamResolvConf+"\n")
}

func isUsableFromPods(resolvConf string) (hasNameserver bool) {
	for line := range strings.Lines(resolvConf) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			if server, err := netip.ParseAddr(fields[1]); err == nil && (server.IsLoopback() || server.IsUnspecified()) {
				return false
			}
			hasNameserver = true
		}
	}
	return hasNameserver
}
