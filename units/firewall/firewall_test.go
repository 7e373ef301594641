package firewall

import (
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

const oneNode = `
name: test
kubernetes: 1.37.2
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
`

func renderTestFiles(t testing.TB, text, role string) []machine.File {
	t.Helper()
	c, err := cluster.Parse("cluster.yaml", []byte(text))
	testutil.NoError(t, err)
	files, err := RenderFiles(c, role, new(c.Roles[role]))
	testutil.NoError(t, err)
	return files
}

func TestRenderFilesMatchesFirewallBackend(t *testing.T) {
	for settings, expected := range map[string]string{
		"":                                      "masquerade.nft filter.nft",
		"machine: {os: flatcar}":                "masquerade.nft filter.nft",
		"machine: {os: rhel}":                   "masquerade.nft filter.nft firewalld-zone public.xml kubekiln.xml",
		"machine: {firewall: {type: iptables}}": "masquerade.nft rules.v4 rules.v6",
		"machine: {firewall: {type: none}}":     "masquerade.nft",
		"network: {cni: calico}":                "filter.nft",
		"machine: {firewall: {type: firewalld, zone: k8s}}": "masquerade.nft firewalld-zone k8s.xml kubekiln.xml",
	} {
		var names []string
		for _, f := range renderTestFiles(t, oneNode+settings, cluster.RoleWorker) {
			names = append(names, path.Base(f.Path))
		}
		if actual := strings.Join(names, " "); actual != expected {
			t.Errorf("%q: got %s, expected %s", settings, actual, expected)
		}
	}
}

func TestAddingWorkerDoesNotChangeRules(t *testing.T) {
	for _, role := range []string{cluster.RoleControlPlane, cluster.RoleWorker} {
		if !reflect.DeepEqual(renderTestFiles(t, oneNode, role), renderTestFiles(t, oneNode+"  - {name: a1, address: 192.0.2.5/24}", role)) {
			t.Errorf("adding a worker changed the rules of role %s", role)
		}
	}
}

func TestSubtractPortRangesRemovesOnlyExcludedPorts(t *testing.T) {
	excludedRanges := []cluster.PortRange{{First: 3, Last: 3}, {First: 4, Last: 6}, {First: 10, Last: 12}}
	containsPort := func(port int, ranges ...cluster.PortRange) bool {
		return slices.ContainsFunc(ranges, func(r cluster.PortRange) bool { return r.First <= port && port <= r.Last })
	}
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.IntRange(1, 15).Draw(t, "first")
		fullRange := cluster.PortRange{First: first, Last: rapid.IntRange(first, 15).Draw(t, "last")}
		parts := subtractPortRanges(fullRange, excludedRanges)
		for port := range 17 {
			if containsPort(port, parts...) != (containsPort(port, fullRange) && !containsPort(port, excludedRanges...)) {
				t.Fatalf("got %v for range %v, which misclassifies port %d", parts, fullRange, port)
			}
		}
	})
}
