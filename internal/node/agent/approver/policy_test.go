package approver

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

var testConfig = &config.Node{
	Name:       "cp1",
	NodeRanges: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/64")},
	ControlPlane: &config.ControlPlane{
		Members: []config.Member{
			{Name: "cp1", Role: "control-plane", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.11"), netip.MustParseAddr("2001:db8::11")}},
			{Name: "cp3", Role: "control-plane"},
			{Name: "etcd1", Role: "etcd", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.41")}},
		},
		Reserved: []string{
			"kubernetes", "kubernetes.default", "kubernetes.default.svc.k8s.example", "API.example.com", "*.lb.example.com",
			"192.0.2.10", "2001:DB8:0::10",
		},
	},
}

var testKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

type requester struct{ user, group string }

var tokenHolder = requester{"system:bootstrap:abcdef", pki.TokenGroup}

func newJoinRequester(name string) requester {
	return requester{pki.JoinUserPrefix + name, pki.JoinGroup}
}
func newKubeletRequester(name string) requester {
	return requester{kubeobject.NodeUserPrefix + name, kubeobject.NodeGroup}
}

// newCSRSpec builds a kubelet's CSR: for a serving certificate if hosts is not empty, and otherwise for a client certificate.
func (r requester) newCSRSpec(name string, hosts ...string) certificatesv1.CertificateSigningRequestSpec {
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: kubeobject.NodeUserPrefix + name, Organization: []string{kubeobject.NodeGroup}}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	spec := certificatesv1.CertificateSigningRequestSpec{
		Username: r.user, Groups: []string{r.group, "system:authenticated"}, Request: encodeCSR(template),
		SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
		Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
	}
	if len(hosts) > 0 {
		spec.SignerName, spec.Usages[1] = certificatesv1.KubeletServingSignerName, certificatesv1.UsageServerAuth
	}
	return spec
}

func encodeCSR(template *x509.CertificateRequest) []byte {
	der := testutil.Must(x509.CreateCertificateRequest(nil, template, testKey))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
}

func newNode(name, address string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
	}}
}

func TestDecideRequest(t *testing.T) {
	addedControlPlane := newNode("cp2", "192.0.2.12", corev1.ConditionUnknown)
	addedControlPlane.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	hostRegistry := newRegistry(testConfig, []*corev1.Node{
		newNode("live", "192.0.2.21", corev1.ConditionTrue), newNode("starting", "192.0.2.22", corev1.ConditionFalse),
		newNode("unreachable", "192.0.2.23", corev1.ConditionUnknown), addedControlPlane,
		newNode("named", "192.0.2.24", corev1.ConditionUnknown), newNode("unrecorded", "192.0.2.25", corev1.ConditionUnknown),
		newNode("claimant", "live", corev1.ConditionTrue),
	}, Records{"unreachable": newTokenRecord("worker", ""), "named": namedRecord, "deleted": namedRecord})
	masters, codeSigning, otherSigner := tokenHolder.newCSRSpec("new"), tokenHolder.newCSRSpec("new"), tokenHolder.newCSRSpec("new")
	masters.Request = encodeCSR(&x509.CertificateRequest{Subject: pkix.Name{
		CommonName: kubeobject.NodeUserPrefix + "new", Organization: []string{kubeobject.NodeGroup, "system:masters"},
	}})
	codeSigning.Usages = append(codeSigning.Usages, certificatesv1.UsageCodeSigning)
	otherSigner.SignerName = certificatesv1.KubeAPIServerClientSignerName
	clientWithHosts := tokenHolder.newCSRSpec("new")
	clientWithHosts.Request = tokenHolder.newCSRSpec("new", "192.0.2.10").Request

	for expected, cases := range map[outcome]map[string]certificatesv1.CertificateSigningRequestSpec{
		approve: {
			"token, new name":                 tokenHolder.newCSRSpec("new"),
			"token, unreachable node's name":  tokenHolder.newCSRSpec("unreachable"),
			"join":                            newJoinRequester("new").newCSRSpec("new"),
			"join of an etcd member":          newJoinRequester("etcd1").newCSRSpec("etcd1"),
			"join, own unreachable Node":      newJoinRequester("named").newCSRSpec("named"),
			"serving, svc in a site's domain": newKubeletRequester("w1.svc.example.org").newCSRSpec("w1.svc.example.org", "w1.svc.example.org"),
			"renewal":                         newKubeletRequester("live").newCSRSpec("live"),
			"serving":                         newKubeletRequester("live").newCSRSpec("live", "live", "192.0.2.21", "2001:db8::21"),
			"serving, cloud's name":           newKubeletRequester("new").newCSRSpec("new", "new.c.project.internal", "192.0.2.30"),
			"serving, reused address":         newKubeletRequester("new").newCSRSpec("new", "192.0.2.23"),
			"serving, etcd member":            newKubeletRequester("etcd1").newCSRSpec("etcd1", "etcd1", "192.0.2.41"),
		},
		leavePending: {
			"token, live name":                          tokenHolder.newCSRSpec("live"),
			"token, starting node":                      tokenHolder.newCSRSpec("starting"),
			"token, Node without a record":              tokenHolder.newCSRSpec("unrecorded"),
			"serving, unreachable named node's address": newKubeletRequester("new").newCSRSpec("new", "192.0.2.24"),
			"join, live name":                           newJoinRequester("live").newCSRSpec("live"),
			"serving, live address":                     newKubeletRequester("new").newCSRSpec("new", "192.0.2.21"),
			"serving, live name":                        newKubeletRequester("live.x").newCSRSpec("live.x", "live"),
		},
		deny: {
			"token, control plane":            tokenHolder.newCSRSpec("cp1"),
			"token, later control plane":      tokenHolder.newCSRSpec("cp2"),
			"token, etcd member":              tokenHolder.newCSRSpec("etcd1"),
			"token, API's name":               tokenHolder.newCSRSpec("api.example.com"),
			"token, unreachable named node":   tokenHolder.newCSRSpec("named"),
			"token, deleted named node":       tokenHolder.newCSRSpec("deleted"),
			"token, Service name":             tokenHolder.newCSRSpec("metrics-server.kube-system.svc"),
			"token, long name":                tokenHolder.newCSRSpec(strings.Repeat("a.", 32) + "a"),
			"serving, named node's name":      newKubeletRequester("named.x").newCSRSpec("named.x", "named"),
			"serving, Service name":           newKubeletRequester("hook").newCSRSpec("hook", "hook.shop.svc"),
			"serving, Service in the domain":  newKubeletRequester("hook").newCSRSpec("hook", "hook.shop.svc.k8s.example"),
			"serving, headless Service's pod": newKubeletRequester("db-0").newCSRSpec("db-0", "db-0.db.shop.svc.k8s"),
			"serving, pod name":               newKubeletRequester("10-244-0-5").newCSRSpec("10-244-0-5", "10-244-0-5.shop.pod.k8s.example"),
			"token, serving":                  tokenHolder.newCSRSpec("new", "192.0.2.30"),
			"join, another's name":            newJoinRequester("new").newCSRSpec("other"),
			"node, another's name":            newKubeletRequester("live").newCSRSpec("other"),
			"serving, VIP":                    newKubeletRequester("new").newCSRSpec("new", "192.0.2.10"),
			"serving, later member":           newKubeletRequester("new").newCSRSpec("new", "192.0.2.12"),
			"serving, outside":                newKubeletRequester("new").newCSRSpec("new", "198.51.100.1"),
			"serving, foreign name":           newKubeletRequester("new").newCSRSpec("new", "bank.example.com"),
			"extra group":                     masters,
			"extra usage":                     codeSigning,
			"client with hosts":               clientWithHosts,
		},
		ignore: {
			"other signer": otherSigner,
			"other user":   requester{"alice", "developers"}.newCSRSpec("new"),
		},
	} {
		for name, spec := range cases {
			if actual := hostRegistry.decideRequest(spec); actual.outcome != expected {
				t.Errorf("%s: got %+v, expected outcome %d", name, actual, expected)
			}
		}
	}
}

func TestHostsFromACloudController(t *testing.T) {
	withController, controlPlane := *testConfig, *testConfig.ControlPlane
	controlPlane.CloudController = true
	withController.ControlPlane, withController.ServiceRanges = &controlPlane, []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}
	for host, expected := range map[string]outcome{
		"198.51.100.1": approve, "vm-1.compute.example.net": approve, "198.51.100.2": leavePending,
		"10.96.0.10": deny, "127.0.0.1": deny, "hook.default": deny, "hook.default.svc": deny, "*.compute.example.net": deny,
		"api.example.com": deny, "192.0.2.11": deny,
	} {
		nodes := []*corev1.Node{newNode("w1", host, corev1.ConditionTrue), newNode("w2", "198.51.100.2", corev1.ConditionTrue)}
		request := newKubeletRequester("w1").newCSRSpec("w1", "192.0.2.21", host)
		if actual := newRegistry(&withController, nodes, nil).decideRequest(request); actual.outcome != expected {
			t.Errorf("%s: got %+v, expected outcome %d", host, actual, expected)
		}
		if newRegistry(testConfig, nodes, nil).decideRequest(request).outcome != deny ||
			newRegistry(&withController, nodes[1:], nil).decideRequest(request).outcome != deny {
			t.Errorf("%s is not denied without a controller, or to a Node that does not list it", host)
		}
	}
}

// The oracle is Go's host name verification: no certificate obtainable with a token may be valid for a host of the
// control plane or of a live node.
func TestTokenCannotObtainProtectedCertificate(t *testing.T) {
	names := []string{
		"cp1", "CP1", "cp1.", "cp1.x", "etcd1", "etcd1.x", "kubernetes", "kubernetes.x", "kubernetes.default", "api", "api.example.com",
		"api.Example.com", "api.example.com.", "*", "*.example.com", "w1.lb.example.com", "w1", "w1.x", "w2", "w3", "192.0.2.10",
		"w2.shop.svc", "w2.shop.svc.k8s.example", "*.shop.svc",
	}
	addresses := []string{
		"192.0.2.10", "::ffff:192.0.2.11", "192.0.2.41", "2001:db8::10", "2001:db8::11", "192.0.2.21", "192.0.2.22", "2001:db8::23", "10.96.0.1",
	}
	approved := 0
	rapid.Check(t, func(t *rapid.T) {
		protected := []string{"cp1", "etcd1", "kubernetes", "kubernetes.default", "api.example.com", "w1.lb.example.com",
			"192.0.2.10", "192.0.2.11", "192.0.2.41", "2001:db8::10", "2001:db8::11", "10.96.0.1"}
		ready := rapid.SampledFrom([]corev1.ConditionStatus{"True", "False", "Unknown"}).Draw(t, "ready")
		protected = append(protected, "w2.shop.svc", "w2.shop.svc.k8s.example")
		records := Records{"w1": rapid.SampledFrom([]*corev1.ConfigMap{namedRecord, newTokenRecord("worker", "")}).Draw(t, "record")}
		if ready != corev1.ConditionUnknown || records.IsNamed("w1") {
			protected = append(protected, "w1", "192.0.2.21")
		}
		hostRegistry := newRegistry(testConfig, []*corev1.Node{newNode("w1", "192.0.2.21", ready)}, records)
		for _, name := range names {
			if hostRegistry.decideRequest(tokenHolder.newCSRSpec(name)).outcome != approve {
				continue
			}
			if slices.Contains(protected, strings.ToLower(name)) {
				t.Fatalf("a token obtained a client certificate for %s", name)
			}
			hosts := rapid.SliceOfN(rapid.SampledFrom(slices.Concat(names, addresses)), 1, 2).Draw(t, "hosts")
			spec := newKubeletRequester(name).newCSRSpec(name, hosts...)
			if hostRegistry.decideRequest(spec).outcome != approve {
				continue
			}
			approved++
			request, _, _ := parseKubeletCSR(spec, true)
			certificate := x509.Certificate{DNSNames: request.DNSNames, IPAddresses: request.IPAddresses}
			for _, host := range protected {
				if certificate.VerifyHostname(host) == nil {
					t.Fatalf("%s obtained a certificate for %v, which is valid for %s", name, hosts, host)
				}
			}
		}
	})
	if approved == 0 {
		t.Error("no serving request was approved, so nothing was checked")
	}
}
