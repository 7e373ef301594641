//go:build lab && linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/host/await"
	"github.com/kubekiln/kubekiln/internal/node/setup/kubeletcert"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/release"
	"github.com/kubekiln/kubekiln/units/addons"
)

// startAgent runs the agent of cp1 with the bootstrap objects that a build generates.
func startAgent(t *testing.T, api *kubetest.API) {
	root := host.Root(t.TempDir())
	releases, err := release.Resolve(api.Cluster, release.Pins{})
	testutil.NoError(t, err)
	bootstrap, err := addons.Render(api.Cluster, api.PKI, releases)
	testutil.NoError(t, err)
	for _, file := range bootstrap.Files {
		testutil.NoError(t, root.Write(file))
	}
	testutil.NoError(t, root.WriteEnv(host.Env{Name: "cp1"}))
	kubeconfig := api.MarshalKubeconfig(pki.Kubeconfig{Pair: api.IssueCertificate("root", "system:masters")})
	testutil.NoError(t, root.WriteText(config.AdminKubeconfig, string(kubeconfig)))
	n := &config.Node{Name: "cp1", NodeRanges: api.Cluster.Network.Nodes, ControlPlane: &config.ControlPlane{
		Generation: 1, Reserved: append(pki.APINames(api.Cluster), "192.0.2.10"),
		Members: []config.Member{{Name: "cp1", Role: cluster.RoleControlPlane, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.11")}}},
	}}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- Run(ctx, root, n) }()
	t.Cleanup(func() {
		stop()
		testutil.NoError(t, <-done)
	})
}

// startCluster starts an API server, a signer and an agent, and waits for the bootstrap objects.
func startCluster(t *testing.T) *kubetest.API {
	api, ctx := kubetest.Start(t), t.Context()
	api.StartProcess("kube-controller-manager", "--kubeconfig=admin.conf", "--secure-port=0", "--leader-elect=false",
		"--controllers=csrsigning", "--cluster-signing-cert-file=ca.crt", "--cluster-signing-key-file=ca.key")
	startAgent(t, api)
	token := api.NewClient(pki.Kubeconfig{Token: api.PKI.Token(cluster.RoleWorker).Value()})
	api.WaitUntil("the bootstrap objects", func() error {
		_, unauthorized := token.CSRs().List(ctx)
		_, missing := kube.For[corev1.Service](api.Client, "v1", "kube-system", "services").Get(ctx, "kube-dns")
		return errors.Join(unauthorized, missing)
	})
	return api
}

func TestKubeletsJoinARealAPIServer(t *testing.T) {
	api, ctx := startCluster(t), t.Context()
	token := api.NewClient(pki.Kubeconfig{Token: api.PKI.Token(cluster.RoleWorker).Value()})
	expectOutcome := func(expected string, client *kube.Client, name string, hosts ...string) *kubetest.Request {
		t.Helper()
		request := kubetest.SubmitCSR(t, client, name, hosts...)
		if actual := request.WaitForOutcome(); actual != expected {
			t.Fatalf("a certificate for %s %v was %s, expected %s", name, hosts, actual, expected)
		}
		return request
	}

	w1 := api.NewClient(pki.Kubeconfig{Pair: expectOutcome(kubetest.Issued, token, "w1").Pair})
	node, err := w1.Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "w1", Labels: map[string]string{
			config.RoleLabelPrefix + "worker": "", config.RoleLabelPrefix + "control-plane": "",
		}},
		Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.21"}}},
	})
	testutil.NoError(t, err)
	api.WaitUntil("the role label", func() error {
		if node, err = w1.Nodes().Get(ctx, "w1"); err != nil || !kubeobject.HasRole(node, "worker") || kubeobject.HasRole(node, "control-plane") {
			return errors.Join(err, fmt.Errorf("the node is %v", node))
		}
		return nil
	})
	expectOutcome(kubetest.Issued, w1, "w1", "w1", "192.0.2.21")
	expectOutcome(kubetest.Issued, w1, "w1")

	joiner := api.NewClient(pki.Kubeconfig{Pair: api.IssueCertificate(pki.JoinUserPrefix+"w2", pki.JoinGroup)})
	expectOutcome(kubetest.Denied, joiner, "w3")
	w2 := api.NewClient(pki.Kubeconfig{Pair: expectOutcome(kubetest.Issued, joiner, "w2").Pair})
	expectOutcome(kubetest.Denied, token, "cp1")
	for _, host := range []string{"192.0.2.10", "192.0.2.11", "10.96.0.1", "kubernetes.default.svc", "cp1"} {
		expectOutcome(kubetest.Denied, w2, "w2", host)
	}

	pending := []*kubetest.Request{expectOutcome(kubetest.Pending, token, "w1"), expectOutcome(kubetest.Pending, w2, "w2", "192.0.2.21")}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	_, err = api.Nodes().Update(ctx, "w1/status", node)
	testutil.NoError(t, err)
	for _, request := range pending {
		api.WaitUntil("a pending request, once the node is unreachable", func() error {
			if actual := request.WaitForOutcome(); actual != kubetest.Issued {
				return errors.New(actual)
			}
			return nil
		})
	}

	testJoinJob(t, api)
}

func testJoinJob(t *testing.T, api *kubetest.API) {
	root := host.Root(t.TempDir())
	pair := root.Path(config.KubeletClientCert)
	testutil.NoError(t, root.WriteEnv(host.Env{Name: "w4"}))
	testutil.NoError(t, root.WriteText(config.KubeletKubeconfig, string(api.MarshalKubeconfig(pki.Kubeconfig{CertFile: pair, KeyFile: pair}))))
	bootNode := func(token string) string {
		t.Helper()
		testutil.NoError(t, root.WriteText(config.BootstrapKubeconfig, string(api.MarshalKubeconfig(pki.Kubeconfig{Token: token}))))
		testutil.NoError(t, kubeletcert.Run(t.Context(), root))
		testutil.NoError(t, await.APIReady(t.Context(), root.Path(config.KubeletKubeconfig)))
		text, err := root.Read(config.KubeletClientCert)
		testutil.NoError(t, err)
		return text
	}
	token := api.PKI.Token(cluster.RoleWorker).Value()
	if first := bootNode(token); bootNode("revoke.0123456789abcdef") != first {
		t.Error("a node that had already joined obtained a second certificate")
	}
	rejected, err := api.PKI.Issue("cp1", pki.Leaf{Name: "rejected", CA: pki.EtcdCA, CommonName: "system:node:w4", Client: true})
	testutil.NoError(t, err)
	testutil.NoError(t, root.WriteText(config.KubeletClientCert, string(rejected.Cert)+string(rejected.Key)))
	bootNode(token)
}
