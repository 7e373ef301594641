package units

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/machine"
)

const (
	apiServerUnit = "kube-apiserver.service"

	oidcConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer: {url: "https://127.0.0.1:1", audiences: [kubernetes]}
    claimMappings: {username: {claim: sub, prefix: "oidc:"}}
`
	configMapEncryption = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [configmaps]
    providers: [{aescbc: {keys: [{name: custom, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}, {identity: {}}]
`
)

func getFile(m machineFixture, path string) machine.File {
	m.t.Helper()
	i := slices.IndexFunc(m.Files, func(f machine.File) bool { return f.Path == path })
	if i < 0 {
		m.t.Fatalf("the machine has no file %s", path)
	}
	return m.Files[i]
}

func TestListFlagsPreserveGeneratedItems(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, oneNode+`
controlPlane:
  featureGates: {AllAlpha: false, AllBeta: false}
  apiServer:
    admissionPlugins: DenyServiceExternalIPs
    args: {enable-admission-plugins: AlwaysPullImages, feature-gates: AllBeta=true, requestheader-allowed-names: []}
  controllerManager: {args: {controllers: "*,-ttl,-tokencleaner"}}
machine:
  kubelet: {args: {node-labels: rack=a, register-with-taints: "a=b:NoExecute"}}
`), "cp1")
	m.expectContent(apiServerUnit, "--enable-admission-plugins=AlwaysPullImages,NodeRestriction,DenyServiceExternalIPs ",
		"--feature-gates=AllBeta=true,AllAlpha=false ", "--requestheader-allowed-names=front-proxy-client ")
	m.expectContent("kube-controller-manager.service", "*,-ttl,-tokencleaner,bootstrapsigner,-csrapproving")
	m.expectContent(kubeletUnit, "--node-labels=rack=a,", "role.kubekiln.io/control-plane=",
		"a=b:NoExecute,node-role.kubernetes.io/control-plane:NoSchedule")

	generateMachine(t, newTestGenerator(t, oneNode+"machine: {kubelet: {config: {registerWithTaints: [{key: custom, effect: NoExecute}]}}}"), "cp1").
		expectContent(kubeletConfig, "key: custom", "key: node-role.kubernetes.io/control-plane")
}

func TestRestrictionsCanBeDisabledByName(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, oneNode+`
controlPlane:
  apiServer: {args: {enable-admission-plugins: AlwaysPullImages, disable-admission-plugins: NodeRestriction, authentication-config: /etc/custom.yaml}}
  controllerManager: {args: {controllers: "*,csrapproving"}}
machine: {files: [{path: /etc/custom.yaml, source: custom.yaml}]}
`, "custom.yaml", oidcConfig+"anonymous: {enabled: true}\n"), "cp1")
	m.expectContent(apiServerUnit, "--enable-admission-plugins=AlwaysPullImages ")
	m.expectContent("kube-controller-manager.service", "!-csrapproving")
	m.expectContent("/etc/custom.yaml", "anonymous: {enabled: true}", "!/livez")
}

func TestUserAuthenticationConfigRestrictsAnonymousRequests(t *testing.T) {
	for path, settings := range map[string]string{
		"/etc/kubernetes/oidc.yaml":           "args: {authentication-config: /etc/kubernetes/oidc.yaml}",
		"/etc/kubernetes/authentication.yaml": "",
		"/var/lib/auth/oidc.yaml":             "args: {authentication-config: /auth//oidc.yaml}, volumes: [{hostPath: /var/lib/auth, mountPath: /auth}]",
	} {
		for _, content := range []string{oidcConfig, oidcConfig + "anonymous: null\n"} {
			g := newTestGenerator(t, oneNode+"controlPlane: {apiServer: {"+settings+"}}\nmachine: {files: [{path: "+path+", source: custom.yaml, mode: 0644}]}",
				"custom.yaml", content)
			generateMachine(t, g, "cp1").expectContent(path, "path: /livez", "claim: sub")
		}
	}
}

func TestUserEncryptionConfigKeepsSecretsEncryptedAndReadable(t *testing.T) {
	for resource, expectedEntryCount := range map[string]int{"configmaps": 2, "secrets": 1, `"*.*"`: 1} {
		g := newTestGenerator(t, oneNode+`
controlPlane: {apiServer: {args: {encryption-provider-config: /etc/custom.yaml}}}
machine: {files: [{path: /etc/custom.yaml, source: custom.yaml, mode: 0644}]}
`, "custom.yaml", strings.Replace(configMapEncryption, "configmaps", resource, 1))
		f := getFile(generateMachine(t, g, "cp1"), "/etc/custom.yaml")
		beforeKey, _, hasKey := strings.Cut(string(f.Content), base64.StdEncoding.EncodeToString(g.secrets.EncryptionKey()))
		if !hasKey || !strings.Contains(beforeKey, "aescbc") || strings.Count(string(f.Content), "providers:") != expectedEntryCount {
			t.Errorf("%s: expected %d entries and the generated key after the user's:\n%s", resource, expectedEntryCount, f.Content)
		}
		if f.Mode != privateMode || f.Owner.UID != 888 {
			t.Errorf("%s: mode is %o and owner is %v, expected a private file of the control-plane account", resource, f.Mode, f.Owner)
		}
		generateMachine(t, g, "worker").expectContent("/etc/custom.yaml", "!secretbox")
	}
}

func TestSchedulerConfigKeepsProfilingDisabled(t *testing.T) {
	const config = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
	for content, expected := range map[string]string{config: "enableProfiling: false", config + "enableProfiling: true": "enableProfiling: true"} {
		generateMachine(t, newTestGenerator(t, oneNode+"controlPlane: {scheduler: {config: custom.yaml}}", "custom.yaml", content), "cp1").
			expectContent(kubernetesDir+"/scheduler.yaml", expected)
	}
}

func TestUserTokenFileHeaderIsRemoved(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, oneNode+`
controlPlane: {apiServer: {args: {token-auth-file: /etc/custom.csv}}}
machine: {files: [{path: /etc/custom.csv, content: "token,user,uid\nhunter2,alice,1\n"}]}
`), "cp1")
	if f := getFile(m, "/etc/custom.csv"); string(f.Content) != "hunter2,alice,1\n" || !f.IsSecret() {
		t.Errorf("content is %q and mode is %o, expected one private row", f.Content, f.Mode)
	}
}

func TestUnverifiableAuthenticationConfigIsRejected(t *testing.T) {
	const userFile = "\nmachine: {files: [{path: /etc/custom.yaml, source: custom.yaml}]}"
	for _, c := range []struct{ settings, content, expected string }{
		{"controlPlane: {apiServer: {args: {authentication-config: /etc/absent.yaml}}}", "", "is not in the files"},
		{"controlPlane: {apiServer: {args: {authentication-config: /etc/custom.yaml}}}" + userFile, "a: *hunter2", "not a YAML mapping"},
		{"controlPlane: {apiServer: {anonymousAuth: false, args: {authentication-config: /etc/custom.yaml}}}" + userFile,
			oidcConfig + "anonymous: {enabled: true}", "anonymousAuth"},
	} {
		g := newTestGenerator(t, oneNode+c.settings, "custom.yaml", c.content)
		if _, err := g.BuildNode(&g.cluster.Nodes[0], false); err == nil || !strings.Contains(err.Error(), c.expected) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error is %v, expected %q", c.settings, err, c.expected)
		}
	}
}

func TestPrivateSourceStaysPrivate(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]fs.FileMode{"private": 0o600, "group": 0o640, "public": 0o644} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("a"), mode); err != nil || os.Chmod(filepath.Join(dir, name), mode) != nil {
			t.Fatalf("write %s: %v", name, err)
		}
	}
	m := generateMachine(t, newTestGenerator(t, oneNode+strings.ReplaceAll(`
controlPlane:
  apiServer: {args: {authentication-token-webhook-config-file: /etc/webhook.conf}, volumes: [{hostPath: /var/lib/mounted}]}
  etcd: {args: {client-crl-file: /etc/etcd.crl}}
machine:
  files:
    - {path: /etc/private, source: DIR/private}
    - {path: /etc/group, source: DIR/group}
    - {path: /etc/public, source: DIR/public}
    - {path: /etc/explicit, source: DIR/private, mode: 0755}
    - {path: /etc/webhook.conf, source: DIR/private}
    - {path: /etc/webhook.key, source: DIR/private}
    - {path: /var/lib/mounted/a, source: DIR/private}
    - {path: /etc/etcd.crl, content: a, mode: 0400}
    - {path: /etc/kubernetes/audit-policy.yaml, source: DIR/private}
`, "DIR", dir)), "cp1")
	for path, expected := range map[string][2]int{
		"/etc/private": {0o600, 0}, "/etc/group": {0o600, 0}, "/etc/public": {0o644, 0}, "/etc/explicit": {0o755, 0}, "/etc/webhook.key": {0o600, 0},
		"/etc/webhook.conf": {0o600, 888}, "/var/lib/mounted/a": {0o600, 888}, "/etc/etcd.crl": {0o400, 889},
		"/etc/kubernetes/audit-policy.yaml": {0o600, 888},
	} {
		if f := getFile(m, path); [2]int{int(f.Mode), f.Owner.UID} != expected {
			t.Errorf("%s has mode %o and UID %d, expected %o and %d", path, f.Mode, f.Owner.UID, expected[0], expected[1])
		}
	}
}

func TestFileReferencedByComponentConfigIsReadable(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, oneNode+`
controlPlane: {apiServer: {args: {admission-control-config-file: /etc/admission/main.yaml}}}
machine:
  files:
    - {path: /etc/admission/main.yaml, content: "plugins: [{name: ImagePolicyWebhook, path: policy.yaml}]"}
    - {path: /etc/admission/policy.yaml, content: "imagePolicy: {kubeConfigFile: /etc/hook.conf}"}
    - {path: /etc/hook.conf, mode: 0600}
    - {path: /etc/hook, mode: 0600}
`), "cp1")
	if named, other := getFile(m, "/etc/hook.conf").Owner.UID, getFile(m, "/etc/hook").Owner.UID; named != 888 || other != 0 {
		t.Errorf("the named file has UID %d and the other %d, expected 888 and 0", named, other)
	}
}

func TestIngressCredentialsArePrivate(t *testing.T) {
	m := generateMachine(t, newTestGenerator(t, oneNode+"addons: {ingress: {args: ['--providers.consul.token=hunter2']}}"), "cp1")
	for _, f := range m.Files {
		if !f.IsSecret() {
			m.expectContent(f.Path, "!hunter2")
		}
	}
}

func TestImplicitRemovalOfARestrictionIsRejected(t *testing.T) {
	for settings, expected := range map[string]string{
		"apiServer: {args: {authentication-config: null}}":                                 "anonymousAuth",
		"apiServer: {args: {authentication-config: ''}}":                                   "anonymousAuth",
		"apiServer: {anonymousAuth: false, args: {anonymous-auth: null}}":                  "anonymousAuth",
		"apiServer: {args: {authorization-mode: null}}":                                    "AlwaysAllow",
		"apiServer: {args: {authorization-mode: ''}}":                                      "AlwaysAllow",
		"apiServer: {args: {enable-admission-plugins: null}}":                              "disable-admission-plugins",
		"apiServer: {args: {tls-cipher-suites: []}}":                                       "empty list",
		"controllerManager: {args: {controllers: null}}":                                   "csrapproving",
		"etcd: {args: {trusted-ca-file: null}}":                                            "cannot work without",
		"etcd: {args: {peer-trusted-ca-file: ''}}":                                         "cannot work without",
		"apiServer: {args: {enable-admission-plugins: A1, disable-admission-plugins: A1}}": "also enabled",
	} {
		text := "name: test\nkubernetes: 1.37.2" + oneNode + "controlPlane: {" + strings.ReplaceAll(settings, "A1", "AlwaysPullImages") + "}"
		if _, err := cluster.Parse("cluster.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: error is %v, expected %q", settings, err, expected)
		}
	}
}
