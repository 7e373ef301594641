//go:build lab

package formats

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/test/debian"
	"github.com/kubekiln/kubekiln/internal/test/sample"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestCloudInitSchema(t *testing.T) {
	t.Parallel()
	m := buildMachines(t)["roles/control-plane"]
	m.Users = sample.NewMachine().Users
	seed := testutil.Must(cloudinit.Render(m))
	files := listSeedFiles(seed)
	files["pointer"] = testutil.Must(cloudinit.RenderPointer("https://example.com/a", "cp1", seed.UserData))
	output, _ := debian.RunInSandbox(t, files, "cloud-init schema -c /mnt/user-data; cloud-init schema -c /mnt/pointer")
	if strings.Count(output, "Valid schema") != 2 || strings.Contains(output, "eprecat") {
		t.Error(output)
	}
}

func TestCloudInitReadsTheNetworkConfig(t *testing.T) {
	t.Parallel()
	m := buildMachines(t)["nodes/cp1"]
	m.Network.MACs, m.Network.Bond, m.Network.VLAN = []string{"52:54:00:12:34:56", "52:54:00:12:34:57"}, "802.3ad", 10
	m.Network.Addresses = append(m.Network.Addresses, netip.MustParsePrefix("2001:db8::11/64"))
	output, _ := debian.RunInSandbox(t, listSeedFiles(testutil.Must(cloudinit.Render(m))), `
cloud-init devel net-convert -p /mnt/network-config -k yaml -D rhel -O network-manager -d /tmp/out
cat /tmp/out/etc/NetworkManager/system-connections/*`)
	for _, expected := range []string{"mac-address=52:54:00:12:34:57", "mode=802.3ad", "id=10", "192.0.2.11/24", "2001:db8::11/64", "0.0.0.0/0,192.0.2.1"} {
		if !strings.Contains(output, expected) {
			t.Errorf("%s is missing from\n%s", expected, output)
		}
	}
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	t.Parallel()
	all := buildMachines(t)
	for _, name := range []string{"nodes/cp1", "roles/control-plane", "roles/worker"} {
		m := all[name]
		// systemd requires each unit's executable to exist.
		script := "{" + debian.ApplyIgnition + "} >/dev/null\n"
		for _, d := range m.Downloads {
			for _, p := range d.Binaries {
				script += "install -D /usr/bin/true " + p.Path + "\n"
			}
		}
		script += "systemd-analyze verify --man=no multi-user.target"
		for _, u := range m.Units {
			script += " " + u.Name
		}
		if output, _ := debian.RunInSandbox(t, map[string][]byte{"config.ign": testutil.Must(ignition.Render(m))}, script); output != "" {
			t.Errorf("%s:\n%s", name, output)
		}
	}
}
