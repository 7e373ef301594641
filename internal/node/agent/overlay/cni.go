package overlay

import (
	"encoding/json"
	"net/netip"
	"path"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

var cniFile = path.Join(config.CNIConfDir, "10-kubekiln.conflist")

// leaseDir is on a tmpfs, so that a reboot releases the addresses of the previous boot's pods.
const leaseDir = "/run/kubekiln/pod-addresses"

type cniList struct {
	Version string      `json:"cniVersion"`
	Name    string      `json:"name"`
	Plugins []cniPlugin `json:"plugins"`
}

type cniPlugin struct {
	Type         string          `json:"type"`
	MTU          int             `json:"mtu,omitzero"`
	IPAM         cniIPAM         `json:"ipam,omitzero"`
	Backend      string          `json:"backend,omitzero"`
	Capabilities map[string]bool `json:"capabilities,omitzero"`
}

type cniIPAM struct {
	Type    string       `json:"type"`
	DataDir string       `json:"dataDir"`
	Ranges  [][]cniRange `json:"ranges"`
	Routes  []cniRoute   `json:"routes"`
}

type cniRange struct {
	Subnet netip.Prefix `json:"subnet"`
}

type cniRoute struct {
	Destination netip.Prefix `json:"dst"`
}

// renderCNIConfig returns a CNI configuration with a routed link from each pod to its node. host-local never allocates the
// first address of a range, which the tunnel device uses.
func renderCNIConfig(pods []netip.Prefix, mtu int, leases string) ([]byte, error) {
	ipam := cniIPAM{Type: "host-local", DataDir: leases}
	for _, p := range pods {
		ipam.Ranges = append(ipam.Ranges, []cniRange{{p}})
		ipam.Routes = append(ipam.Routes, cniRoute{netip.PrefixFrom(p.Addr(), 0).Masked()})
	}
	return json.MarshalIndent(cniList{Version: "1.0.0", Name: "kubekiln", Plugins: []cniPlugin{
		{Type: "ptp", MTU: mtu, IPAM: ipam},
		{Type: "portmap", Backend: "nftables", Capabilities: map[string]bool{"portMappings": true}},
	}}, "", "  ")
}
