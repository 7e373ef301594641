//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/pki"
)

// TestApproval checks which certificates a role's token can obtain in a complete cluster, where the stock
// approver would be detected if it were running.
func TestApproval(t *testing.T) {
	c := newContainers(t, `
name: approval
kubernetes: 1.37.2
vip: 192.0.2.10
network: {nodes: 192.0.2.0/24}
roles:
  edge:
    labels: {node-role.kubernetes.io/ingress: "yes"}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: w1, role: worker, address: 192.0.2.21/24}
`)
	c.Boot("cp1")
	namedWorker := c.Boot("w1")
	c.Boot("roles/edge")
	nodes := c.WaitReady(3)
	for _, node := range nodes {
		c.WaitUntil("the API server to verify the kubelet of "+node.Name, func() error {
			return c.API().Request("GET", "/api/v1/nodes/"+node.Name+"/proxy/healthz").Do(c.Ctx).Error()
		})
	}
	c.WaitUntil("the role labels", func() error {
		var roles []string
		for line := range strings.Lines(c.RunKubectl("get", "nodes", "--no-headers")) {
			roles = append(roles, strings.Fields(line)[2])
		}
		if actual := strings.Join(roles, " "); actual != "control-plane edge,ingress worker" {
			return fmt.Errorf("the nodes have the roles %s", actual)
		}
		return nil
	})

	newClient := func(token string, pair pki.KeyPair) *kube.Client {
		config := c.API().Config()
		config.BearerToken, config.CertData, config.KeyData = token, pair.Cert, pair.Key
		client, err := kube.New(config)
		c.Must(err)
		return client
	}
	token := newClient(c.OpenProject().Secrets.Token(cluster.RoleWorker).Value(), pki.KeyPair{})
	newNodeRequest := kubetest.SubmitCSR(t, token, "new")
	if actual := newNodeRequest.WaitForOutcome(); actual != kubetest.Issued {
		t.Fatalf("a new node's certificate was %s", actual)
	}
	node := newClient("", newNodeRequest.Pair)
	serviceName := kubetest.SubmitCSR(t, token, "metrics-server")
	if actual := serviceName.WaitForOutcome(); actual != kubetest.Issued {
		t.Fatalf("the certificate of the node metrics-server was %s", actual)
	}
	impostor := newClient("", serviceName.Pair)
	pending := kubetest.SubmitCSR(t, token, nodes[1].Name).ReadAs(c.API())
	expectedOutcomes := map[*kubetest.Request]string{
		pending:                             kubetest.Pending,
		kubetest.SubmitCSR(t, token, "cp1"): kubetest.Denied,
		kubetest.SubmitCSR(t, token, "w1"):  kubetest.Denied,
		kubetest.SubmitCSR(t, token, "cp1", "cp1", "192.0.2.11"):     kubetest.Denied,
		kubetest.SubmitCSR(t, token, "hook.default.svc"):             kubetest.Denied,
		kubetest.SubmitCSR(t, node, "new", "192.0.2.10"):             kubetest.Denied,
		kubetest.SubmitCSR(t, node, "new", "192.0.2.11"):             kubetest.Denied,
		kubetest.SubmitCSR(t, node, "new", "kubernetes.default.svc"): kubetest.Denied,
		kubetest.SubmitCSR(t, node, "new", "198.51.100.1"):           kubetest.Denied,
		kubetest.SubmitCSR(t, node, "new", "192.0.2.21"):             kubetest.Pending,

		kubetest.SubmitCSR(t, impostor, "metrics-server", "metrics-server.kube-system"):                   kubetest.Denied,
		kubetest.SubmitCSR(t, impostor, "metrics-server", "metrics-server.kube-system.svc"):               kubetest.Denied,
		kubetest.SubmitCSR(t, impostor, "metrics-server", "metrics-server.kube-system.svc.cluster.local"): kubetest.Denied,
	}
	// This request is last, so that any other approver has time to act on the earlier ones.
	if actual := kubetest.SubmitCSR(t, node, "new", "new", "192.0.2.99").WaitForOutcome(); actual != kubetest.Issued {
		t.Errorf("a new node's serving certificate was %s", actual)
	}
	for request, expected := range expectedOutcomes {
		if actual := request.WaitForOutcome(); actual != expected {
			t.Errorf("a request was %s, expected %s:\n%s", actual, expected, c.RunKubectl("get", "csr"))
		}
	}

	// A worker's token grants the worker role's label and no other.
	_, err := node.Nodes().Create(c.Ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new", Labels: map[string]string{
		config.RoleLabelPrefix + "worker": "", config.RoleLabelPrefix + "edge": "", config.RoleLabelPrefix + "control-plane": "",
	}}})
	c.Must(err)
	c.WaitUntil("the role label of the node new", func() error {
		if roles := strings.Fields(c.RunKubectl("get", "node", "new", "--no-headers"))[2]; roles != "worker" {
			return fmt.Errorf("the Node has the roles %s, expected worker", roles)
		}
		return nil
	})

	// A named worker keeps its name while it is down, even without a Node, until the operator releases it.
	namedWorker.SetPartitioned(true)
	c.RunKubectl("delete", "node", "w1")
	if actual := kubetest.SubmitCSR(t, token, "w1").WaitForOutcome(); actual != kubetest.Denied {
		t.Errorf("a token's certificate for a named worker that is down was %s", actual)
	}
	c.RunKubectl("delete", "configmap", "--namespace=kube-system", "kubekiln-node-w1")
	c.WaitUntil("the released name", func() error {
		if actual := kubetest.SubmitCSR(t, token, "w1").WaitForOutcome(); actual != kubetest.Issued {
			return fmt.Errorf("the certificate of w1 was %s", actual)
		}
		return nil
	})

	c.RunKubekiln("token", "rotate", c.File)
	if actual := pending.WaitForOutcome(); actual != kubetest.Denied {
		t.Errorf("after token rotate, a pending request was %s", actual)
	}
}
