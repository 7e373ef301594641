//go:build lab

package firewall

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/setup/firewall"
	"github.com/kubekiln/kubekiln/internal/test/debian"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

// endpointAddresses contains the IPv4 and IPv6 address of each endpoint. All are on an isolated segment that the test creates.
var endpointAddresses = map[string][2]string{
	"self":     {"192.0.2.11", "2001:db8::11"},
	"cp2":      {"192.0.2.12", "2001:db8::12"},
	"worker":   {"192.0.2.1", "2001:db8::1"},
	"outside":  {"203.0.113.1", "2001:db8:f::1"},
	"monitor":  {"203.0.113.9", "2001:db8:f::9"},
	"metadata": {"169.254.169.254", "fd00:ec2::254"},
	"pod":      {"10.244.0.5", "fd00:244::5"},
}

const twoMembers = `
name: test
kubernetes: 1.37.2
nodes:
  - {name: cp1, role: control-plane, address: [192.0.2.11/24, "2001:db8::11/64"]}
  - {name: cp2, role: control-plane, address: [192.0.2.12/24, "2001:db8::12/64"]}
`

// scenarios are keyed by the letters that packets uses. %s is the firewall backend.
var scenarios = map[string]struct{ role, text string }{
	"B": {cluster.RoleControlPlane, `
network: {nodes: [192.0.2.0/24, 192.0.2.0/25, "2001:db8::/64"]}
addons: {nodeLocalDNS: true, ingress: {httpPort: 80}}
machine:
  sshKeys: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
  firewall: {type: %s, allow: [{port: 9100/tcp, from: [203.0.113.9, "2001:db8:f::9"]}, {port: 500-501/udp}]}`},
	"C": {cluster.RoleWorker, `
network: {cni: calico, calico: {backend: bird}, nodePorts: 1000-32767}
machine: {firewall: {type: %s, podMetadata: true, zone: k8s}}`},
	"N": {cluster.RoleControlPlane, `
network: {cni: none, kubeProxy: false}
machine: {firewall: {type: %s}}`},
}

// packets lists the scenarios in which each packet is accepted.
var packets = []struct {
	from, to, protocol string
	port               uint16
	acceptedIn         string
}{
	{"outside", "self", tcp, 6443, "BCN"},
	{"outside", "self", tcp, 22, "B"},
	{"outside", "self", tcp, 80, "B"},
	{"outside", "self", tcp, 999, ""},
	{"worker", "self", tcp, 999, "N"},
	{"pod", "self", tcp, 999, "N"},
	{"cp2", "self", tcp, 2379, "BN"},
	{"cp2", "self", tcp, 2380, "BN"},
	{"cp2", "self", tcp, 2382, "BN"},
	{"worker", "self", tcp, 2379, ""},
	{"worker", "self", tcp, 2380, ""},
	{"worker", "self", tcp, 2382, "BN"},
	{"outside", "self", tcp, 2382, ""},
	{"pod", "self", tcp, 2379, ""},
	{"pod", "cp2", tcp, 2379, ""},
	{"worker", "self", tcp, 10250, "BCN"},
	{"pod", "self", tcp, 10250, "BCN"},
	{"outside", "self", tcp, 10250, ""},
	{"worker", "self", tcp, 10256, "BCN"},
	{"outside", "self", tcp, 30000, "BCN"},
	{"outside", "self", udp, 32767, "BCN"},
	{"outside", "self", tcp, 32768, ""},
	{"outside", "self", udp, 68, "BCN"},
	{"worker", "self", udp, 4789, "BN"},
	{"outside", "self", udp, 4789, ""},
	{"pod", "worker", udp, 4789, "CN"},
	{"worker", "self", tcp, 179, "CN"},
	{"pod", "self", udp, 53, "BN"},
	{"outside", "self", udp, 53, ""},
	{"monitor", "self", tcp, 9100, "BC"},
	{"outside", "self", tcp, 9100, "C"},
	{"outside", "self", udp, 501, "B"},
	{"pod", "outside", tcp, 443, "BCN"},
	{"worker", "pod", tcp, 80, "BCN"},
	{"outside", "pod", tcp, 80, "CN"},
	{"pod", "metadata", tcp, 80, "C"},
	{"pod", "metadata", udp, 53, "BCN"},
	{"self", "metadata", tcp, 80, "BCN"},
}

func TestBackendsAcceptSamePackets(t *testing.T) {
	for scenarioKey, scenario := range scenarios {
		for _, backend := range []string{"nftables", "iptables", "firewalld"} {
			t.Run(scenarioKey+"/"+backend, func(t *testing.T) {
				t.Parallel()
				external, node, pod := setUpTopology(t)
				files := renderTestFiles(t, twoMembers+fmt.Sprintf(scenario.text, backend), scenario.role)
				if backend == "firewalld" {
					runInNamespace(t, node, compileFirewalld(t, files), "nft", "-f", "-")
				} else {
					applyRulesTwice(t, node, files)
				}
				var probes sync.WaitGroup
				for _, p := range packets {
					sender := map[string]*netns.Namespace{"self": node, "pod": pod}[p.from]
					if sender == nil {
						sender = external
					}
					for family := range 2 {
						from, to := netip.MustParseAddr(endpointAddresses[p.from][family]), netip.MustParseAddr(endpointAddresses[p.to][family])
						probes.Go(func() {
							expected, timeout := strings.Contains(p.acceptedIn, scenarioKey), time.Second
							if expected {
								timeout = 20 * time.Second
							}
							if sender.CanReach(p.protocol, from, netip.AddrPortFrom(to, p.port), timeout) != expected {
								t.Errorf("%s %s to %s %s, %d/%s: expected reachable = %v", p.from, from, p.to, to, p.port, p.protocol, expected)
							}
						})
					}
				}
				probes.Wait()
			})
		}
	}
}

func TestEtcdAdmissionSurvivesReloadUntilRevoked(t *testing.T) {
	for _, backend := range []string{"nftables", "iptables"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			external, node, _ := setUpTopology(t)
			root := applyRulesTwice(t, node, renderTestFiles(t, twoMembers+fmt.Sprintf(scenarios["N"].text, backend), cluster.RoleControlPlane))
			for family := range 2 {
				from, self := netip.MustParseAddr(endpointAddresses["worker"][family]), netip.MustParseAddr(endpointAddresses["self"][family])
				for _, operation := range []func() error{
					func() error { return firewall.Admit(t.Context(), root, from) },
					func() error { return firewall.Apply(t.Context(), root) },
				} {
					testutil.NoError(t, node.Do(operation))
					if !external.CanReach(tcp, from, netip.AddrPortFrom(self, 2380), 20*time.Second) {
						t.Errorf("admitted address %s cannot reach etcd", from)
					}
				}
				other := netip.MustParseAddr(endpointAddresses["outside"][family])
				if external.CanReach(tcp, other, netip.AddrPortFrom(self, 2380), time.Second) {
					t.Errorf("%s reaches etcd without being admitted", other)
				}
			}
			// The IPv4 address is revoked first, and the IPv6 address must stay admitted until it is revoked.
			for revokedFamily := range 2 {
				revoked := netip.MustParseAddr(endpointAddresses["worker"][revokedFamily])
				if err := node.Do(func() error {
					return firewall.Revoke(t.Context(), root, func(addr netip.Addr) bool { return addr == revoked })
				}); err != nil {
					t.Fatal(err)
				}
				for family := range 2 {
					from, self := netip.MustParseAddr(endpointAddresses["worker"][family]), netip.MustParseAddr(endpointAddresses["self"][family])
					expected, timeout := family > revokedFamily, time.Second
					if expected {
						timeout = 20 * time.Second
					}
					if actual := external.CanReach(tcp, from, netip.AddrPortFrom(self, 2380), timeout); actual != expected {
						t.Errorf("after revoking %s, %s reaches etcd: %t, expected %t", revoked, from, actual, expected)
					}
				}
			}
		})
	}
}

// setUpTopology creates the namespaces of a node and one pod, and an external namespace that has every other address.
func setUpTopology(t *testing.T) (external, node, pod *netns.Namespace) {
	segment := netns.NewSegment(t)
	external, node, pod = segment.Namespace, segment.AddHost("52:54:00:00:00:11").Namespace, netns.New(t)
	for _, ns := range []*netns.Namespace{external, node} {
		runInNamespace(t, ns, "", "sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1", "net.ipv6.conf.default.accept_dad=0",
			"net.ipv4.icmp_ratemask=0", "net.ipv6.icmp.ratemask=0")
	}
	node.RunIP("link add pod0 type veth peer name eth0 netns " + pod.Path())
	for family, bits := range []string{"/24", "/64"} {
		for name, addresses := range endpointAddresses {
			if name != "self" && name != "pod" {
				external.AddAddress(netns.Bridge, addresses[family]+bits)
			}
		}
		podGateway := []string{"10.244.0.1", "fd00:244::1"}[family]
		node.AddAddress("eth0", endpointAddresses["self"][family]+bits)
		node.AddAddress("pod0", podGateway+bits)
		pod.AddAddress("eth0", endpointAddresses["pod"][family]+bits)
		node.RunIP("route add default via " + endpointAddresses["worker"][family])
		pod.RunIP("route add default via " + podGateway)
		external.RunIP("route add " + endpointAddresses["pod"][family] + " via " + endpointAddresses["self"][family])
	}
	// Until neighbour discovery has succeeded once, a timeout does not prove that the firewall dropped the packet.
	for family := range 2 {
		from, to := netip.MustParseAddr(endpointAddresses["pod"][family]), netip.MustParseAddr(endpointAddresses["outside"][family])
		if !pod.CanReach(tcp, from, netip.AddrPortFrom(to, 1), 20*time.Second) {
			t.Fatalf("%s cannot reach %s without a firewall", from, to)
		}
	}
	return external, node, pod
}

// applyRulesTwice applies files twice, and checks that the second run adds no rule and that a foreign chain is preserved.
func applyRulesTwice(t *testing.T, node *netns.Namespace, files []machine.File) host.Root {
	root := host.Root(t.TempDir())
	for _, f := range files {
		testutil.NoError(t, root.Write(f))
	}
	runInNamespace(t, node, "", "iptables", "--new-chain", "NEIGHBOUR")
	var rulesets [2][]string
	for i := range rulesets {
		testutil.NoError(t, node.Do(func() error { return firewall.Apply(t.Context(), root) }))
		rulesets[i] = slices.Sorted(strings.Lines(runInNamespace(t, node, "", "nft", "--stateless", "list", "ruleset")))
	}
	if !slices.Equal(rulesets[0], rulesets[1]) || !slices.Contains(rulesets[1], "\tchain NEIGHBOUR {\n") {
		t.Errorf("expected identical rulesets with the foreign chain; first run:\n%s\nsecond run:\n%s", rulesets[0], rulesets[1])
	}
	return root
}

// compileFirewalld returns the nftables rules that the firewalld daemon generates from files.
func compileFirewalld(t *testing.T, files []machine.File) string {
	inputs, script := map[string][]byte{}, ""
	for _, f := range files {
		inputs[path.Base(f.Path)] = f.Content
		script += "install -D /mnt/" + path.Base(f.Path) + " " + f.Path + "\n"
	}
	out, _ := debian.RunInSandbox(t, inputs, script+`
firewall-offline-cmd --check-config >&2
sed -i "s/^DefaultZone=.*/DefaultZone=$(cat /mnt/firewalld-zone)/" /etc/firewalld/firewalld.conf
mkdir -p /run/dbus && dbus-uuidgen --ensure && dbus-daemon --system
firewalld --nofork --nopid --log-target console &
until firewall-cmd --state >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done
nft list ruleset`)
	start := strings.Index(out, "table inet firewalld")
	if start < 0 || strings.Contains(out, "ERROR") || strings.Contains(out, "WARNING") {
		t.Fatalf("firewalld logged a problem or created no table:\n%s", out)
	}
	// The table must persist after nft exits, and the host's nft may be older than the sandbox's.
	return strings.NewReplacer("flags owner,persist", "", "priority dstnat + 10", "priority -90").Replace(out[start:])
}

func runInNamespace(t *testing.T, ns *netns.Namespace, input, name string, args ...string) string {
	t.Helper()
	cmd := ns.Command(name, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
