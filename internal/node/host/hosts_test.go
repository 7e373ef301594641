package host

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func writeFiles(t *testing.T, root Root, files map[string]string) {
	t.Helper()
	for path, text := range files {
		testutil.NoError(t, root.WriteText(path, text))
	}
}

func TestHostsFileUpdatePreservesOtherLines(t *testing.T) {
	root := Root(t.TempDir())
	writeFiles(t, root, map[string]string{hostsFile: "127.0.0.1 localhost\n\n# custom\n192.0.2.9 printer"})
	a, b := netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("2001:db8::12")
	for _, servers := range [][]netip.Addr{{a}, {a, b}, {b, a}, {b}} {
		testutil.NoError(t, root.WriteAPIServerHosts(servers))
	}
	expected := "127.0.0.1 localhost\n\n# custom\n192.0.2.9 printer\n2001:db8::12 api.kubekiln.internal # kept by kubekiln"
	if actual, _ := root.Read(hostsFile); actual != expected {
		t.Errorf("got:\n%s\nexpected:\n%s", actual, expected)
	}
}

func TestStoredAPIServersPrecedeConfiguredOnes(t *testing.T) {
	root := Root(t.TempDir())
	a, b, c := netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("192.0.2.12"), netip.MustParseAddr("192.0.2.13")
	testutil.NoError(t, root.StoreAPIServers([]netip.Addr{c, b}))
	if actual, err := root.LoadAPIServers([]netip.Addr{a, b}); err != nil || !slices.Equal(actual, []netip.Addr{c, b, a}) {
		t.Errorf("got %v, %v; expected %v", actual, err, []netip.Addr{c, b, a})
	}
}
