package host

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

const (
	hostsFile   = "/etc/hosts"
	hostsMarker = "# kept by kubekiln"
)

// apiServersFile persists across boots, unlike /etc, so that a node can reach a control plane that changed after the node was
// built.
var apiServersFile = path.Join(config.StateDir, "api-servers")

// WriteAPIServerHosts maps cluster.APIHostName to servers, in order, in /etc/hosts. It marks the lines that it manages, and
// preserves all other lines.
func (r Root) WriteAPIServerHosts(servers []netip.Addr) error {
	text, err := r.Read(hostsFile)
	if err != nil {
		return err
	}
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		return text == "" || strings.HasSuffix(line, hostsMarker)
	})
	for _, server := range servers {
		lines = append(lines, server.String()+" "+cluster.APIHostName+" "+hostsMarker)
	}
	return r.WriteText(hostsFile, strings.Join(lines, "\n")+"\n")
}

// StoreAPIServers stores the control plane's addresses for the next boot.
func (r Root) StoreAPIServers(servers []netip.Addr) error {
	var text strings.Builder
	for _, server := range servers {
		text.WriteString(server.String() + "\n")
	}
	return r.WriteText(apiServersFile, text.String())
}

// LoadAPIServers returns the stored addresses, followed by those in configured that are not stored.
func (r Root) LoadAPIServers(configured []netip.Addr) ([]netip.Addr, error) {
	text, err := r.Read(apiServersFile)
	var servers []netip.Addr
	for field := range strings.FieldsSeq(text) {
		if server, err := netip.ParseAddr(field); err == nil {
			servers = append(servers, server)
		}
	}
	for _, server := range configured {
		if !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers, err
}
