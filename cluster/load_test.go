package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// minimalFile ends in its node list, so that a test can add keys to cp1, more nodes, or other sections.
const minimalFile = `name: demo
kubernetes: 1.37.2
nodes:
  - name: cp1
    role: control-plane
    address: 192.0.2.11
`

func mustParse(t testing.TB, text string) *Cluster {
	t.Helper()
	c, err := Parse("cluster.yaml", []byte(text))
	testutil.NoError(t, err)
	c.source = nil
	return c
}

func parseProblems(t testing.TB, path, text string) Problems {
	t.Helper()
	_, err := Parse(path, []byte(text))
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		t.Fatalf("got %v, expected problems", err)
	}
	return problems
}

// createClusterDirectory creates a temporary directory that contains files, and returns the path of its cluster file.
func createClusterDirectory(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		testutil.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
	}
	return filepath.Join(dir, "cluster.yaml")
}

func assertPrinted(t testing.TB, expected string, actual ...any) {
	t.Helper()
	if text := strings.TrimSuffix(fmt.Sprintln(actual...), "\n"); text != expected {
		t.Errorf("\ngot  %s\nexpected %s", text, expected)
	}
}

func TestDefaults(t *testing.T) {
	c := mustParse(t, minimalFile+"endpoint: api.example.com")
	n, network, controlPlane := c.Nodes[0], c.Network, c.ControlPlane
	assertPrinted(t, "1 api.example.com:6443 3", c.Version, c.Endpoint, len(c.Roles))
	assertPrinted(t, "[192.0.2.0/24] [10.244.0.0/16] [10.96.0.0/12] 30000-32767 true builtin",
		network.Nodes, network.Pods, network.Services, network.NodePorts, network.KubeProxy, network.CNI)
	assertPrinted(t, "{kube 888 888} [Node RBAC] {6h0m0s 28 } https://kubernetes.default.svc.cluster.local",
		controlPlane.User, controlPlane.APIServer.AuthorizationModes, controlPlane.Etcd.Snapshots, controlPlane.APIServer.ServiceAccountIssuer)
	assertPrinted(t, "192.0.2.11 kiln metal {containerd archive /run/containerd/containerd.sock systemd} auto core",
		n.AdvertiseAddress, n.OS, n.Platform, n.Runtime, n.Firewall.Type, n.SSHUser)
}

func TestIPFamiliesDefaultFromControlPlane(t *testing.T) {
	for _, c := range []struct{ address, rest, expected string }{
		{"2001:db8::11", "", "[2001:db8::/64] [fd00:244::/56] [fd00:96::/108] 2001:db8::11"},
		{"[10.0.3.4/20, 2001:db8::11/64]", "",
			"[10.0.0.0/20 2001:db8::/64] [10.244.0.0/16 fd00:244::/56] [10.96.0.0/12 fd00:96::/108] 10.0.3.4"},
		{"[10.0.3.4/20, 2001:db8::11/64]", "network: {services: 'fd00:1::/112,10.1.0.0/16'}",
			"[10.0.0.0/20 2001:db8::/64] [fd00:244::/56 10.244.0.0/16] [fd00:1::/112 10.1.0.0/16] 2001:db8::11"},
		{"[10.0.3.4/20, 2001:db8::11/64]", "network: {pods: 10.1.0.0/16}", "[10.0.0.0/20 2001:db8::/64] [10.1.0.0/16] [10.96.0.0/12] 10.0.3.4"},
	} {
		actual := mustParse(t, strings.Replace(minimalFile, "192.0.2.11", c.address, 1)+c.rest)
		assertPrinted(t, c.expected, actual.Network.Nodes, actual.Network.Pods, actual.Network.Services, actual.Nodes[0].AdvertiseAddress)
	}
}

func TestRuntimeDefaultsFollowTheMergedMachine(t *testing.T) {
	c := mustParse(t, minimalFile+`
  - {name: a, os: flatcar}
  - {name: b, runtime: {name: docker}}
machine: {os: debian}`)
	assertPrinted(t, "archive none package /run/cri-dockerd.sock",
		c.Nodes[0].Runtime.Install, c.Nodes[1].Runtime.Install, c.Nodes[2].Runtime.Install, c.Nodes[2].Runtime.Socket)
}

func TestScalarsAreNotCoerced(t *testing.T) {
	c := mustParse(t, minimalFile+`
revision: 2027-01-02
machine:
  labels: {a: no, b: off, c: 1.10, d: 010, e: 1e3, f: , g: "null"}
  files: [{path: /etc/a, mode: 600}, {path: /etc/b, mode: 0o755}, {path: /etc/c}]
  kubelet:
    args: {v: 02, tls-cipher-suites: [TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384]}
    config: {maxPods: "010", failSwapOn: yes, evictionHard: {nodefs.inodesFree: 0}, clusterDNS: 10.0.0.1}`)
	m := c.Machine
	assertPrinted(t, "2027-01-02 map[a:no b:off c:1.10 d:010 e:1e3 f: g:null]", c.Revision, m.Labels)
	assertPrinted(t, "-rw------- -rwxr-xr-x true", *m.Files[0].Mode, *m.Files[1].Mode, m.Files[2].Mode == nil)
	assertPrinted(t, "02 TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384", *m.Kubelet.Args["v"], *m.Kubelet.Args["tls-cipher-suites"])
	expected := map[string]any{"maxPods": int64(10), "failSwapOn": true, "evictionHard": map[string]any{"nodefs.inodesFree": "0"}, "clusterDNS": []any{"10.0.0.1"}}
	if !reflect.DeepEqual(m.Kubelet.Config, expected) {
		t.Errorf("got %#v, expected %#v", m.Kubelet.Config, expected)
	}
}

func TestEquivalentSyntaxParsesIdentically(t *testing.T) {
	const clean = minimalFile + `    mac: [52:54:00:ab:cd:ef]
    files: [{path: /etc/motd, content: "a\nb\n"}]
endpoint: api.example.com:6443
controlPlane: {apiServer: {authorizationModes: [Node, RBAC], args: {v: 2}}}
`
	utf16Bytes := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		utf16Bytes = append(utf16Bytes, byte(unit), byte(unit>>8))
	}
	block := strings.Replace(clean, ` [{path: /etc/motd, content: "a\nb\n"}]`, "\n      path: /etc//motd\n      content: |\n        a\n        b", 1)
	variants := []string{
		string(utf16Bytes), "\ufeff" + clean, "---\n" + clean + "---\n", strings.ReplaceAll(block, "\n", "\r\n"),
		clean + "addons:\nroles:\n  worker:\n",
	}
	for _, change := range [][2]string{
		{"1.37.2", "v1.37.2"}, {"1.37.2", "1.37.2-0"}, {"1.37.2", "1.37.2-1.1"}, {"1.37.2", "1.37"},
		{"control-plane", "Control-Plane"}, {"cp1", "CP1"}, {"192.0.2.11", `[" 192.0.2.11 "]`},
		{"[52:54:00:ab:cd:ef]", "52-54-00-AB-CD-EF"}, {"[52:54:00:ab:cd:ef]", "5254.00ab.cdef"},
		{"api.example.com:6443", "https://API.example.com./"}, {"[Node, RBAC]", `"node, rbac"`}, {"{v: 2}", "{--v: '2'}"},
	} {
		variants = append(variants, strings.Replace(clean, change[0], change[1], 1))
	}
	expected := mustParse(t, clean)
	for _, text := range variants {
		if actual := mustParse(t, text); !reflect.DeepEqual(actual, expected) {
			t.Errorf("this variant parses to a different Cluster:\n%s", text)
		}
	}
}

func TestRolesAndNodesOverrideKeyByKey(t *testing.T) {
	c := mustParse(t, minimalFile+`
  - name: g1
    role: gpu
    labels: {b: node, a: null}
    kubelet: {args: {v: null}, config: {evictionHard: {nodefs.available: 5%}}}
    units: [{name: a.service, enabled: false}]
    install: {disk: /dev/sdb}
roles:
  gpu:
    labels: {b: role, c: role}
    taints: gpu:NoSchedule
    firewall: {podMetadata: true}
    files: [{path: /etc/b, content: role}]
machine:
  labels: {a: all, b: all}
  taints: [all=1:NoExecute]
  firewall: {type: iptables}
  install: {disk: {serial: S1}, wipe: true}
  kubelet: {args: {v: 1}, config: {evictionHard: {memory.available: 1Gi}}}
  files: [{path: /etc/a, content: all}, {path: /etc/b, content: all, mode: 0600}]
  units: [{name: a.service}, {name: b.service, content: "[Service]"}]`)
	g1, cp1 := c.Nodes[1], c.Nodes[0]
	assertPrinted(t, "map[b:node c:role] [{gpu  NoSchedule}] iptables true", g1.Labels, g1.Taints, g1.Firewall.Type, g1.Firewall.PodMetadata)
	assertPrinted(t, "map[v:<nil>] map[evictionHard:map[memory.available:1Gi nodefs.available:5%]]", g1.Kubelet.Args, g1.Kubelet.Config)
	assertPrinted(t, "[{/etc/a all { [] false} <nil>} {/etc/b role { [] false} <nil>}]", g1.Files)
	assertPrinted(t, "[{b.service [Service] false} {a.service  false}] {{/dev/sdb   {0 0}} true}", g1.Units, g1.Install)
	assertPrinted(t, "map[a:all b:role c:role]", c.Roles["gpu"].Labels)
	assertPrinted(t, "map[a:all b:all] map[evictionHard:map[memory.available:1Gi]] all true",
		cp1.Labels, cp1.Kubelet.Config, cp1.Files[1].Content, cp1.Units[0].Enabled)
}

func TestAnchorsAndMergeKeys(t *testing.T) {
	c := mustParse(t, `
x-a: &a {os: debian, arch: arm64, role: gpu}
x-b: &b {os: ubuntu, platform: aws, labels: &labels {rack: "1"}}
roles: {gpu: , other: {labels: *labels}}
`+minimalFile+"  - {<<: [*a, *b], name: w1, arch: amd64}")
	n := c.Nodes[1]
	assertPrinted(t, "gpu debian amd64 aws map[rack:1] map[rack:1]", n.Role, n.OS, n.Arch, n.Platform, n.Labels, c.Roles["other"].Labels)
}

func TestPathsAreRelativeToClusterFile(t *testing.T) {
	t.Setenv("TEST_PROXY", "http://me:100% $ure@proxy.example.com:3128")
	const manifest = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n---\n"
	c, err := Load(createClusterDirectory(t, map[string]string{
		"password": " p$ w \r\n", "motd": "hi\r\n", "m/b.yml": manifest, "m/a.yaml": manifest, "m/README.md": "",
		"cluster.yaml": minimalFile + `
registries: {host: r.example.com, username: me, password: {file: password}}
addons: {manifests: [m/, "https://example.com/a.yaml"]}
machine: {proxy: {http: {env: TEST_PROXY}}, files: {path: /etc/motd, source: motd}}`,
	}))
	testutil.NoError(t, err)
	files := c.Addons.Manifests[0].Files
	assertPrinted(t, "2 m/a.yaml m/b.yml https://example.com/a.yaml", len(files), files[0].Path, files[1].Path, c.Addons.Manifests[1].URL)
	assertPrinted(t, " p$ w  (secret) hi\r\n", string(c.Registries[0].Password), c.Registries[0].Password, string(c.Machine.Files[0].Source.Data))
	assertPrinted(t, "http://me:100%25%20$ure@proxy.example.com:3128", string(c.Machine.Proxy.HTTP))
}

func TestProblemfAddsSourcePosition(t *testing.T) {
	c, err := Parse("c.yaml", []byte(minimalFile+"    labels: {a.b/c: x}\n"))
	testutil.NoError(t, err)
	assertPrinted(t, "c.yaml:7:21: nodes[0].labels.a.b/c: bad 1", c.Problemf("nodes[0].labels.a.b/c", "bad %d", 1))
	assertPrinted(t, "c.yaml:4:5: nodes[0].platform: bad", c.Problemf("nodes[0].platform", "bad"))
}
