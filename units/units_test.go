package units

import (
	"bytes"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

const dedicatedEtcd = threeNodes + `  - {name: e1, role: etcd, address: 192.0.2.31/24}
`

func TestMachineContainsOnlyRequiredSecrets(t *testing.T) {
	g := newTestGenerator(t, dedicatedEtcd)
	serviceAccount, _ := g.secrets.ServiceAccountKey()
	secrets := map[string][]byte{
		"cluster CA":      g.secrets.CA(pki.ClusterCA).Key,
		"etcd CA":         g.secrets.CA(pki.EtcdCA).Key,
		"front-proxy CA":  g.secrets.CA(pki.FrontProxyCA).Key,
		"service account": serviceAccount,
		"token":           []byte(g.secrets.Token("worker").Secret),
	}
	for name, expected := range map[string][]string{
		"cp1":    sortedKeys(secrets),
		"e1":     {"etcd CA"},
		"etcd":   {"etcd CA"},
		"w1":     nil,
		"worker": {"token"},
	} {
		var actual []string
		for _, secret := range sortedKeys(secrets) {
			for _, f := range generateMachine(t, g, name).Files {
				if bytes.Contains(f.Content, secrets[secret]) {
					actual = append(actual, secret)
					if f.Mode != privateMode {
						t.Errorf("%s: %s has mode %o, expected 600", name, f.Path, f.Mode)
					}
				}
			}
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s contains %q, expected %q", name, actual, expected)
		}
	}
}

func TestRoleConfigMatchesEachMemberConfig(t *testing.T) {
	g := newTestGenerator(t, threeNodes+`  - name: cp4
    role: control-plane
    address: 192.0.2.14
    labels: {rack: b}
    files: [{path: /etc/motd, content: four}]
    units: [{name: custom.service, content: "[Service]\nExecStart=true\n", enabled: true}]
  - {name: cp5, role: control-plane, address: 192.0.2.15}
`)
	role := generateMachine(t, g, "control-plane")
	for _, n := range g.controlPlanes {
		actual := map[string]machine.File{}
		for _, u := range role.Units {
			actual[machine.UnitDir+"/"+u.Name] = machine.File{Content: []byte(u.Content)}
		}
		for _, f := range role.Files {
			f.Path = strings.TrimPrefix(f.Path, config.IdentitiesDir+"/"+n.Name)
			actual[f.Path] = f
		}
		expected := testutil.Must(g.BuildNode(n, false))
		for _, f := range expected.Files {
			if !reflect.DeepEqual(actual[f.Path], f) {
				t.Errorf("%s: %s differs between the role's and the node's output", n.Name, f.Path)
			}
		}
		for _, u := range expected.Units {
			if string(actual[machine.UnitDir+"/"+u.Name].Content) != u.Content {
				t.Errorf("%s: %s differs between the role's and the node's output", n.Name, u.Name)
			}
		}
	}
	role.expectAbsent("/etc/motd", config.Path)
	for _, u := range role.Units {
		if u.Enabled != (u.Name == helperUnit || u.Name == identityUnit) {
			t.Errorf("before identity selection, %s is enabled: %v", u.Name, u.Enabled)
		}
	}
}

func TestURLCredentialsArePrivate(t *testing.T) {
	const mirrorURL = "https://robot:hunter2@files.example.com/"
	g := newTestGenerator(t, "  mirror: "+mirrorURL+oneNode+`
addons: {manifests: [`+mirrorURL+`app.yaml]}
registries: [{host: docker.io, mirrors: [`+mirrorURL+`]}]
`)
	for _, name := range []string{"cp1", "control-plane", "worker"} {
		m := generateMachine(t, g, name)
		m.expectContent(helperURLFile, mirrorURL+"kubekiln-node")
		for _, u := range m.Units {
			m.expectContent(u.Name, "!hunter2")
		}
		for _, f := range m.Files {
			if !f.IsSecret() {
				m.expectContent(f.Path, "!hunter2")
			}
		}
	}
}

func TestSingleMemberRoleHasIdentity(t *testing.T) {
	generateMachine(t, newTestGenerator(t, oneNode), "control-plane").expectContent(config.IdentitiesDir+"/cp1"+config.Path, `"name": "cp1"`)
}

func TestLeafCertificatesAreDeferredToFirstBoot(t *testing.T) {
	g := newTestGenerator(t, oneNode)
	m := machineFixture{testutil.Must(g.BuildNode(&g.cluster.Nodes[0], false)), t}
	m.expectAbsent("/etc/kubernetes/pki/apiserver.crt", "/etc/kubernetes/pki/etcd/peer.key")
	m.expectContent(config.Path, `"name": "apiserver"`, `"name": "etcd/peer"`)
}

func TestEtcdServersAreSorted(t *testing.T) {
	generateMachine(t, newTestGenerator(t, threeNodes), "cp2").expectContent("kube-apiserver.service",
		"--etcd-servers=https://192.0.2.11:2379,https://192.0.2.12:2379,https://192.0.2.13:2379 ")
	m := generateMachine(t, newTestGenerator(t, dedicatedEtcd), "cp2")
	m.expectContent("kube-apiserver.service", "--etcd-servers=https://192.0.2.31:2379 ")
	m.expectAbsent(etcdUnit)
}

func TestUserArgsOverrideGeneratedFlags(t *testing.T) {
	g := newTestGenerator(t, oneNode+`
controlPlane:
  apiServer:
    args: {audit-log-maxage: "7", profiling: null, runtime-config: [a=true, b=false]}
machine:
  kubelet: {args: {node-ip: 192.0.2.99}, config: {maxPods: 50, authentication: {webhook: {cacheTTL: 1m}}}}
`)
	generateMachine(t, g, "cp1").expectContent("kube-apiserver.service",
		"--audit-log-maxage=7 ", "!--profiling", "--runtime-config=a=true,b=false ")
	worker := generateMachine(t, g, "worker")
	worker.expectContent(kubeletUnit, "--node-ip=192.0.2.99", "!NODE_IP", "--hostname-override=${NODE_NAME}")
	worker.expectContent(kubeletConfig, "maxPods: 50", "    cacheTTL: 1m\n    enabled: true")
}

func TestLabelsAndTaints(t *testing.T) {
	g := newTestGenerator(t, oneNode+`
roles:
  edge: {labels: {node-role.kubernetes.io/ingress: "", ssd: no}, taints: ["tier=edge:NoSchedule"]}
`)
	edge := generateMachine(t, g, "edge")
	edge.expectContent(kubeletUnit, "--node-labels=role.kubekiln.io/edge=,role.kubekiln.io/ingress=,ssd=no\n")
	edge.expectContent(kubeletConfig, "- effect: NoSchedule\n  key: tier\n  value: edge\n")
	generateMachine(t, g, "cp1").expectContent(kubeletConfig, "key: node-role.kubernetes.io/control-plane")
	generateMachine(t, newTestGenerator(t, oneNode+"controlPlane: {schedulable: true}"), "cp1").expectContent(kubeletConfig, "!registerWithTaints")
}

func TestProxyAppliesOnlyToSelectedServices(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, oneNode+`
endpoint: api.example.com
machine: {proxy: {https: "http://proxy.example.com:3128", noProxy: [.corp], for: [runtime]}}
`), "worker")
	m.expectContent(containerdUnit, "EnvironmentFile="+proxyFile)
	m.expectContent(kubeletUnit, "!"+proxyFile)
	m.expectContent(fetchUnit, "!"+proxyFile)
	m.expectContent(proxyFile, `HTTPS_PROXY="http://proxy.example.com:3128"`, "!HTTP_PROXY",
		"localhost,", ",api.example.com,", ",.svc,", ",.cluster.local,", ",192.0.2.0/24,", ",10.244.0.0/16,", ",10.96.0.0/12,", ",.corp")
}

func TestStaticPodFlagsMatchUnitFlags(t *testing.T) {
	unit, _ := generateMachine(t, newTestGenerator(t, oneNode), "cp1").getContent("kube-apiserver.service")
	m := generateMachine(t, newTestGenerator(t, oneNode+"controlPlane: {packaging: static-pods}"), "cp1")
	m.expectAbsent("kube-apiserver.service")
	m.expectContent(kubeletUnit, "!"+apiUnit)
	expected := []string{"hostNetwork: true", "path: /livez", "cpu: 250m", "image: registry.k8s.io/kube-apiserver:v1.37.2"}
	for token := range strings.FieldsSeq(unit) {
		if strings.HasPrefix(token, "--") {
			expected = append(expected, "- "+token+"\n")
		}
	}
	m.expectContent(staticPodDir+"/kube-apiserver.yaml", expected...)
}

func TestBondAndVLAN(t *testing.T) {
	const file = `
network: {gateway: 192.0.2.1}
nodes:
  - name: cp1
    role: control-plane
    address: 192.0.2.11/24
    mac: ["52:54:00:00:00:01", "52:54:00:00:00:02"]
    link: {bond: 802.3ad, vlan: 10, mtu: 9000}
`
	m := generateMachine(t, newTestGenerator(t, file), "cp1")
	m.expectContent(networkdPrefix+"3-wired.network", "PermanentMACAddress=52:54:00:00:00:01 52:54:00:00:00:02", "Bond=bond0", "!Address=192")
	m.expectContent(networkdPrefix+"2-bond.network", "VLAN=vlan10", "MTUBytes=9000", "!Address=")
	m.expectContent(networkdPrefix+"1-vlan.network", "Address=192.0.2.11/24", "Gateway=192.0.2.1", "!DHCP=")

	const connections = "/etc/NetworkManager/system-connections/kubekiln-"
	m = generateMachine(t, newTestGenerator(t, file+"    os: rhel\n"), "cp1")
	m.expectContent(connections+"port1.nmconnection", "master=bond0", "mac-address=52:54:00:00:00:02")
	m.expectContent(connections+"bond.nmconnection", "mode=802.3ad", "!address1")
	m.expectContent(connections+"vlan.nmconnection", "parent=bond0", "id=10", "address1=192.0.2.11/24", "gateway=192.0.2.1")
}

func TestOperatingSystems(t *testing.T) {
	generateForOS := func(os string) machineFixture {
		return generateMachine(t, newTestGenerator(t, oneNode+"machine: {timeServers: [ntp.example.com], os: "+os+"}"), "worker")
	}
	flatcar := generateForOS("flatcar")
	flatcar.expectContent(machine.UnitDir+"/containerd.service.d/50-kubekiln.conf",
		"ExecStart=\nExecStart=/usr/bin/containerd --config "+containerdConfig)
	flatcar.expectContent(containerdConfig, "version = 2")
	flatcar.expectAbsent(containerdUnit)
	if !slices.Contains(flatcar.Units, machine.Unit{Name: "locksmithd.service", Masked: true}) {
		t.Error("locksmithd.service is not masked, so Flatcar may reboot all nodes concurrently")
	}
	coreOS := generateForOS("fedora-coreos")
	coreOS.expectContent("/etc/zincati/config.d/90-kubekiln.toml", "enabled = false")
	coreOS.expectContent("/etc/chrony.conf", "server ntp.example.com iburst")
	coreOS.expectContent(fetchUnit, "chcon")
	generateForOS("rhel").expectContent(kubeletUnit, "MemoryAccounting=yes")
	generateForOS("ubuntu").expectContent("/etc/systemd/timesyncd.conf.d/kubekiln.conf", "NTP=ntp.example.com")
}

func TestUserFileInheritsModeOfReplacedFile(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, oneNode+`
controlPlane: {apiServer: {tokenFile: tokens.csv}}
machine:
  files:
    - {path: /etc/kubernetes/tokens.csv, content: "other,robot,1"}
    - {path: /etc/motd, content: hello}
    - {path: /etc/locked, mode: 0}
`, "tokens.csv", "token,robot,1\n"), "cp1")
	modes := map[string]fs.FileMode{}
	for _, f := range m.Files {
		modes[f.Path] = f.Mode
	}
	for path, expected := range map[string]fs.FileMode{"/etc/kubernetes/tokens.csv": privateMode, "/etc/motd": publicMode, "/etc/locked": 0} {
		if actual, ok := modes[path]; !ok || actual != expected {
			t.Errorf("%s has mode %v, expected %v", path, actual, expected)
		}
	}
}

func TestByteOrderMarkIsPreservedOnlyInUserFiles(t *testing.T) {
	const contentWithBOM = "\ufefftoken,robot,1\r\n"
	m := generateMachine(t, newTestGenerator(t, oneNode+`
controlPlane: {apiServer: {tokenFile: tokens.csv}}
machine: {files: [{path: /etc/copy.csv, source: tokens.csv}]}
`, "tokens.csv", contentWithBOM), "cp1")
	for path, expected := range map[string]string{"/etc/kubernetes/tokens.csv": "token,robot,1\r\n", "/etc/copy.csv": contentWithBOM} {
		if actual, _ := m.getContent(path); actual != expected {
			t.Errorf("%s contains %q, expected %q", path, actual, expected)
		}
	}
}
