package identity

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

func TestSelectIdentity(t *testing.T) {
	macs := []cluster.MAC{"52:54:00:00:00:01", "52:54:00:00:00:02"}
	ips := []netip.Addr{netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("192.0.2.12")}
	entries := []config.Identity{
		{Name: "cp1", MACs: macs[:1], Addresses: ips[:1]},
		{Name: "cp2", MACs: macs[1:], Addresses: ips[1:]},
		{Name: "cp3.example.com"},
	}
	for _, c := range []struct {
		attributes              machineAttributes
		expected, expectedError string
	}{
		{attributes: machineAttributes{storedName: "cp2", macs: macs[:1]}, expected: "cp2"},
		{attributes: machineAttributes{storedName: "removed", macs: macs[:1], addresses: ips[1:], hostname: "cp3"}, expected: "cp1"},
		{attributes: machineAttributes{addresses: ips[1:], hostname: "cp3"}, expected: "cp2"},
		{attributes: machineAttributes{hostname: "CP3"}, expected: "cp3.example.com"},
		{attributes: machineAttributes{hostname: "cp1.lan"}, expected: "cp1"},
		{attributes: machineAttributes{macs: macs}, expectedError: "by its MAC this machine matches several nodes (cp1, cp2)"},
		{
			attributes:    machineAttributes{macs: []cluster.MAC{"52:54:00:00:00:09"}, hostname: "cp3.example.org"},
			expectedError: "it has MACs [52:54:00:00:00:09]",
		},
	} {
		actual, _, err := selectIdentity(entries, c.attributes)
		if actual.Name != c.expected || (err != nil) != (c.expectedError != "") || err != nil && !strings.Contains(err.Error(), c.expectedError) {
			t.Errorf("%+v: got %q, %v; expected %q, error %q", c.attributes, actual.Name, err, c.expected, c.expectedError)
		}
	}
}
