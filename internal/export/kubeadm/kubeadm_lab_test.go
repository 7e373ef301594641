//go:build lab

package kubeadm

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const kubeadmTimeout = 5 * time.Minute

const nodes = `
name: test
kubernetes: 1.37.2
artifacts: {directory: .}
nodes:
  - {name: cp1, role: control-plane, address: [192.0.2.11/24, "2001:db8::11/64"]}
  - {name: w1, labels: {rack: "1"}, taints: "a=b:NoExecute", kubelet: {args: {v: 3}}}
`

func TestKubeadmAcceptsTheExport(t *testing.T) {
	for name, c := range map[string]struct {
		text               string
		expectedSubstrings []string
	}{
		"defaults": {"", []string{"podSubnet: 10.244.0.0/16,fd00:244::/56", "dataDir: /var/lib/etcd", "ttl: 0s"}},
		"dedicated etcd": {`  - {name: e1, role: etcd, address: 192.0.2.31/24}
vip: 192.0.2.10`, []string{"- https://192.0.2.31:2379", "apiServerEndpoint: 192.0.2.10:6443"}},
		"settings": {`
endpoint: api.example.com:443
network: {cni: none, kubeProxy: false, domain: k8s.example}
images: {repository: r.example.com/k8s, names: {coredns: "coredns:v1.14.6"}}
bootstrapToken: {ttl: 2h, groups: system:bootstrappers:mine}
pki: {directory: /etc/pki/k8s}
machine: {kubelet: {config: {maxPods: 50}}, cloudProvider: {name: external}}
controlPlane:
  schedulable: true
  featureGates: {AllBeta: true}
  scheduler: {topolvm: true}
  etcd: {args: {log-level: debug}}
  apiServer: {sans: lb.example.com, tokenFile: tokens.csv, args: {v: 4}, volumes: [{hostPath: /srv/a}]}`,
			[]string{"disabled: true", "imageTag: v1.14.6", "taints: []", "maxPods: 50", "value: AllBeta=true",
				"hostPath: /etc/kubernetes/scheduler.yaml", "hostPath: /etc/kubernetes/tokens.csv", "- lb.example.com"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			binaries.WriteStubNodeBinary(t, dir)
			testutil.WriteFile(t, filepath.Join(dir, "tokens.csv"), "token,me,1\n", 0o600)
			p, err := project.Open(testutil.WriteFile(t, filepath.Join(dir, "cluster.yaml"), nodes+c.text, 0o600), "", time.Now())
			testutil.NoError(t, err)
			var all string
			for _, node := range []string{"cp1", "w1"} {
				export, err := New(p, node)
				testutil.NoError(t, err)
				all += string(export.Config)
				configFile := testutil.WriteFile(t, filepath.Join(dir, node), export.Config, 0o600)
				out, err := command.Run(t.Context(), kubeadmTimeout, []string{filepath.Join(binaries.Dir(t), "kubeadm"), "config", "validate", "--config", configFile})
				if err != nil || !strings.HasSuffix(out, "ok\n") {
					t.Errorf("%s: %v\n%s\n%s", node, err, out, export.Config)
				}
			}
			for _, expected := range c.expectedSubstrings {
				if !strings.Contains(all, expected) {
					t.Errorf("expected %q in\n%s", expected, all)
				}
			}
		})
	}
}
