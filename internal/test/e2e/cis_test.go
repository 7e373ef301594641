//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
)

// cisItem is one recommendation, as a shell condition on a node.
type cisItem struct{ id, condition string }

// cisShellFunctions defines the shell functions and variables that the conditions use. A flag's pattern must match all of its value.
const cisShellFunctions = `
get_args() { tr '\0' '\n' </proc/$(systemctl show --value -p MainPID $1)/cmdline; }
has_flag() { get_args $1 | grep -Eqx -- "--$2=(${3:-.+})"; }
omits_flag() { get_args $1 >/dev/null && ! has_flag "$@"; }
has_mode() { m=$1; shift; mismatches=$(find "$@" -maxdepth 0 -perm /$(printf %o $((0777 & ~0$m)))) && [ -z "$mismatches" ]; }
has_owner() { u=$1; shift; mismatches=$(find "$@" -maxdepth 0 ! \( -user $u -group $u \)) && [ -z "$mismatches" ]; }
kubelet_has() { grep -Eq "$1" /run/configz; }
kubelet_omits() { kubelet_has '"kubeletconfig":' && ! kubelet_has "$1"; }
true_values='1|t|T|true|True|TRUE' false_values='0|f|F|false|False|FALSE'
api=kube-apiserver cm=kube-controller-manager k=/etc/kubernetes u=/etc/systemd/system
strong='(TLS_ECDHE_(ECDSA|RSA)_WITH_(AES_128_GCM_SHA256|AES_256_GCM_SHA384|CHACHA20_POLY1305)[",]*)+'
`

// The numbers are those of the CIS Kubernetes Benchmark 1.12. Section 3.1, 3.2.2 and 1.2.20 require manual review.
var (
	cisControlPlane = []cisItem{
		{"1.1.1", "has_mode 600 $u/$api.service"}, {"1.1.2", "has_owner root $u/$api.service"},
		{"1.1.3", "has_mode 600 $u/$cm.service"}, {"1.1.4", "has_owner root $u/$cm.service"},
		{"1.1.5", "has_mode 600 $u/kube-scheduler.service"}, {"1.1.6", "has_owner root $u/kube-scheduler.service"},
		{"1.1.7", "has_mode 600 $u/etcd.service"}, {"1.1.8", "has_owner root $u/etcd.service"},
		{"1.1.9", "has_mode 600 /etc/cni/net.d/*"}, {"1.1.10", "has_owner root /etc/cni/net.d/*"},
		{"1.1.11", "has_mode 700 /var/lib/etcd"}, {"1.1.12", "has_owner kube-etcd /var/lib/etcd"},
		{"1.1.13", "has_mode 600 $k/super-admin.conf"}, {"1.1.14", "has_owner root $k/super-admin.conf"},
		{"1.1.15", "has_mode 600 $k/scheduler.conf"}, {"1.1.16", "has_owner root $k/scheduler.conf"},
		{"1.1.17", "has_mode 600 $k/controller-manager.conf"}, {"1.1.18", "has_owner root $k/controller-manager.conf"},
		{"1.1.19", "has_owner root $(find $k/pki)"},
		{"1.1.20", "has_mode 644 $k/pki/*.crt $k/pki/*/*.crt"}, {"1.1.21", "has_mode 600 $k/pki/*.key $k/pki/*/*.key"},

		{"1.2.1", "has_flag $api anonymous-auth false"},
		{"1.2.2", "omits_flag $api token-auth-file"},
		{"1.2.3", "has_flag $api enable-admission-plugins '.*DenyServiceExternalIPs.*'"},
		{"1.2.4", "has_flag $api kubelet-client-certificate && has_flag $api kubelet-client-key"},
		{"1.2.5", "has_flag $api kubelet-certificate-authority"},
		{"1.2.6", "omits_flag $api authorization-mode '.*AlwaysAllow.*'"},
		{"1.2.7", "has_flag $api authorization-mode '.*Node.*'"},
		{"1.2.8", "has_flag $api authorization-mode '.*RBAC.*'"},
		{"1.2.9", "has_flag $api enable-admission-plugins '.*EventRateLimit.*'"},
		{"1.2.10", "omits_flag $api enable-admission-plugins '.*AlwaysAdmit.*'"},
		{"1.2.11", "has_flag $api enable-admission-plugins '.*AlwaysPullImages.*'"},
		{"1.2.12", "omits_flag $api disable-admission-plugins '.*ServiceAccount.*'"},
		{"1.2.13", "omits_flag $api disable-admission-plugins '.*NamespaceLifecycle.*'"},
		{"1.2.14", "has_flag $api enable-admission-plugins '.*NodeRestriction.*'"},
		{"1.2.15", "has_flag $api profiling false"},
		{"1.2.16", "has_flag $api audit-log-path"},
		{"1.2.17", "has_flag $api audit-log-maxage 30"},
		{"1.2.18", "has_flag $api audit-log-maxbackup 10"},
		{"1.2.19", "has_flag $api audit-log-maxsize 100"},
		{"1.2.21", "omits_flag $api service-account-lookup $false_values"},
		{"1.2.22", "has_flag $api service-account-key-file"},
		{"1.2.23", "has_flag $api etcd-certfile && has_flag $api etcd-keyfile"},
		{"1.2.24", "has_flag $api tls-cert-file && has_flag $api tls-private-key-file"},
		{"1.2.25", "has_flag $api client-ca-file"},
		{"1.2.26", "has_flag $api etcd-cafile"},
		{"1.2.27", "has_flag $api encryption-provider-config"},
		{"1.2.28", "grep -Em1 'identity|aes|secretbox|kms' $k/encryption.yaml | grep -Eq 'aescbc|secretbox|kms'"},
		{"1.2.29", "has_flag $api tls-cipher-suites $strong"},
		{"1.2.30", "has_flag $api service-account-extend-token-expiration false"},

		{"1.3.1", "has_flag $cm terminated-pod-gc-threshold"},
		{"1.3.2", "has_flag $cm profiling false"},
		{"1.3.3", "has_flag $cm use-service-account-credentials true"},
		{"1.3.4", "has_flag $cm service-account-private-key-file"},
		{"1.3.5", "has_flag $cm root-ca-file"},
		{"1.3.6", `omits_flag $cm feature-gates ".*RotateKubeletServerCertificate=($false_values).*"`},
		{"1.3.7", "has_flag $cm bind-address 127.0.0.1"},
		{"1.4.1", "has_flag kube-scheduler profiling false"},
		{"1.4.2", "has_flag kube-scheduler bind-address 127.0.0.1"},

		{"2.1", "has_flag etcd cert-file && has_flag etcd key-file"},
		{"2.2", "has_flag etcd client-cert-auth true"},
		{"2.3", "omits_flag etcd auto-tls $true_values"},
		{"2.4", "has_flag etcd peer-cert-file && has_flag etcd peer-key-file"},
		{"2.5", "has_flag etcd peer-client-cert-auth true"},
		{"2.6", "omits_flag etcd peer-auto-tls $true_values"},
		{"2.7", `has_flag etcd trusted-ca-file $k/pki/etcd/ca.crt && [ "$(cat $k/pki/ca.crt)" != "$(cat $k/pki/etcd/ca.crt)" ]`},
		{"3.2.1", "has_flag $api audit-policy-file"},
	}
	cisNode = []cisItem{
		{"4.1.1", "has_mode 600 $u/kubelet.service"}, {"4.1.2", "has_owner root $u/kubelet.service"},
		{"4.1.3", "has_flag kube-proxy kubeconfig $k/kubelet.conf && has_mode 600 $k/kubelet.conf"}, {"4.1.4", "has_owner root $k/kubelet.conf"},
		{"4.1.5", "has_flag kubelet kubeconfig $k/kubelet.conf && has_mode 600 $k/kubelet.conf"}, {"4.1.6", "has_owner root $k/kubelet.conf"},
		{"4.1.7", "has_mode 644 $k/pki/ca.crt"}, {"4.1.8", "has_owner root $k/pki/ca.crt"},
		{"4.1.9", "has_mode 600 $k/kubelet.yaml"}, {"4.1.10", "has_owner root $k/kubelet.yaml"},
		{"4.2.1", `kubelet_has '"anonymous":\{"enabled":false'`},
		{"4.2.2", `kubelet_has '"mode":"Webhook"'`},
		{"4.2.3", `kubelet_has '"clientCAFile":"/'`},
		{"4.2.4", `kubelet_omits '"readOnlyPort":[1-9]'`},
		{"4.2.5", `kubelet_has '"streamingConnectionIdleTimeout":"[1-9]'`},
		{"4.2.6", `kubelet_has '"makeIPTablesUtilChains":true'`},
		{"4.2.7", "omits_flag kubelet hostname-override"},
		// 0 means no limit, and a rate below 5 drops events.
		{"4.2.8", `kubelet_has '"eventRecordQPS":([5-9]|[1-9][0-9]+)[,}]'`},
		{"4.2.9", `kubelet_has '"tlsCertFile":"/etc|"serverTLSBootstrap":true'`},
		// configz omits the field when it is false.
		{"4.2.10", `kubelet_has '"rotateCertificates":true'`},
		{"4.2.11", `kubelet_omits '"RotateKubeletServerCertificate":false'`},
		{"4.2.12", `kubelet_has "\"tlsCipherSuites\":\[\"$strong]"`},
		{"4.2.13", `kubelet_has '"podPidsLimit":[1-9]'`},
		{"4.2.14", `kubelet_has '"seccompDefault":true'`},
		{"4.3.1", "ss -Htln sport 10249 | grep -q 127.0.0.1"},
	}
)

// cisCluster has a control plane and a worker with default settings, and a worker that violates insecureWorkerFailures.
const cisCluster = `
name: cis
kubernetes: 1.37.2
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: w1, address: 192.0.2.21/24}
  - name: insecure
    address: 192.0.2.22/24
    kubeProxy: {args: {metrics-bind-address: "0.0.0.0:10249"}}
    kubelet:
      args: {streaming-connection-idle-timeout: 0s}
      config:
        authentication: {anonymous: {enabled: true}, x509: {clientCAFile: ""}}
        authorization: {mode: AlwaysAllow}
        readOnlyPort: 10255
        makeIPTablesUtilChains: false
        eventRecordQPS: 0
        rotateCertificates: false
        tlsCipherSuites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA]
        podPidsLimit: -1
`

// insecureWorkerFailures shows that these conditions can fail against a real kubelet. 4.2.9 and 4.2.11 are
// missing because the API server cannot read configz from a kubelet without a serving certificate.
var insecureWorkerFailures = strings.Fields("4.2.1 4.2.2 4.2.3 4.2.4 4.2.5 4.2.6 4.2.8 4.2.10 4.2.12 4.2.13 4.3.1")

// readCISExceptions returns the item IDs for which the security page documents a reason, by kind of node.
func readCISExceptions(t *testing.T) (controlPlane, worker []string) {
	page, err := os.ReadFile(filepath.Join(binaries.RepositoryRoot(t), "docs", "security.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range regexp.MustCompile(`(?m)^\| ([\d., ]+?)( on a control plane)? \|`).FindAllStringSubmatch(string(page), -1) {
		ids := strings.Split(row[1], ", ")
		if controlPlane = append(controlPlane, ids...); row[2] == "" {
			worker = append(worker, ids...)
		}
	}
	return controlPlane, worker
}

// TestCIS checks running nodes. An item must fail if, and only if, the security page documents a reason for it
// or the node's settings violate it.
func TestCIS(t *testing.T) {
	controlPlaneExceptions, workerExceptions := readCISExceptions(t)
	c := newContainers(t, cisCluster)
	cp, worker, insecureWorker := c.Boot("cp1"), c.Boot("w1"), c.Boot("insecure")
	c.WaitReady(3)
	c.WaitPods()
	checkItems := func(m *nspawn.Machine, items []cisItem, expectedFailures []string) {
		write := m.Command("tee", "/run/configz")
		write.Stdin = strings.NewReader(c.RunKubectl("get", "--raw", "/api/v1/nodes/"+m.Name+"/proxy/configz"))
		c.runCommand(write)
		passCount := 0
		for _, item := range items {
			expected := "fail\n"
			if !slices.Contains(expectedFailures, item.id) {
				expected = "pass\n"
				passCount++
			}
			if actual := m.Run(fmt.Sprintf("%s\nif %s; then echo pass; else echo fail; fi", cisShellFunctions, item.condition)); actual != expected {
				t.Errorf("%s: %s (%s) printed %q, expected %q", m.Name, item.id, item.condition, actual, expected)
			}
		}
		c.Logf("%s is expected to pass %d of %d items", m.Name, passCount, len(items))
	}
	checkItems(cp, slices.Concat(cisControlPlane, cisNode), controlPlaneExceptions)
	checkItems(worker, cisNode, workerExceptions)
	checkItems(insecureWorker, cisNode, slices.Concat(workerExceptions, insecureWorkerFailures))
}
