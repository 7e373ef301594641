//go:build lab && linux

package agent

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/bootstraptoken"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
	manifests "github.com/kubekiln/kubekiln/units/addons"
)

// approvalFixture is one subtest's view of an API server with a signer and an agent.
type approvalFixture struct {
	*kubetest.API
	t *testing.T
}

func TestApprovalLimits(t *testing.T) {
	api := startCluster(t)
	for _, c := range []struct {
		name string
		test func(approvalFixture)
	}{
		{"named workers", testNamedWorkers}, {"nodes without records", testNodesWithoutRecords}, {"Service names", testServiceNames},
		{"role labels", testRoleLabels}, {"removal", testRemoval}, {"revocation", testRevocation},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(approvalFixture{api, t}) })
	}
}

func (f approvalFixture) expectOutcome(expected string, client *kube.Client, nodeName string, hosts ...string) *kubetest.Request {
	f.t.Helper()
	request := kubetest.SubmitCSR(f.t, client, nodeName, hosts...)
	if actual := request.WaitForOutcome(); actual != expected {
		f.t.Errorf("a certificate for %s %v was %s, expected %s", nodeName, hosts, actual, expected)
	}
	return request
}

func (f approvalFixture) joinNode(firstCredential *kube.Client, nodeName string) *kube.Client {
	f.t.Helper()
	return f.NewClient(pki.Kubeconfig{Pair: f.expectOutcome(kubetest.Issued, firstCredential, nodeName).Pair})
}

func (f approvalFixture) newNamedClient(nodeName string) *kube.Client {
	return f.NewClient(pki.Kubeconfig{Pair: f.IssueCertificate(pki.JoinUserPrefix+nodeName, pki.JoinGroup)})
}

func (f approvalFixture) newTokenObject(role string, token pki.Token) *kube.Object {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(manifests.NewTokenSecret(f.Cluster, role, token))
	testutil.NoError(f.t, err)
	return &kube.Object{Object: fields}
}

// addToken creates a token of the role, and returns its client once the API server accepts it.
func (f approvalFixture) addToken(role, id string) *kube.Client {
	token := pki.Token{ID: id, Secret: "0123456789abcdef"}
	testutil.NoError(f.t, f.Apply(f.t.Context(), f.newTokenObject(role, token)))
	client := f.NewClient(pki.Kubeconfig{Token: token.Value()})
	f.WaitUntil("the token "+id, func() error {
		_, err := client.CSRs().List(f.t.Context())
		return err
	})
	return client
}

func (f approvalFixture) createNode(client *kube.Client, meta metav1.ObjectMeta, ready corev1.ConditionStatus) {
	_, err := client.Nodes().Create(f.t.Context(), &corev1.Node{
		ObjectMeta: meta, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	})
	testutil.NoError(f.t, err)
}

func (f approvalFixture) waitForDecision(request *kubetest.Request) (outcome string) {
	f.WaitUntil("a decision on a pending request", func() error {
		if outcome = request.WaitForOutcome(); outcome == kubetest.Pending {
			return errors.New(outcome)
		}
		return nil
	})
	return outcome
}

func (f approvalFixture) waitForRole(nodeName, role string) (node *corev1.Node) {
	f.WaitUntil("the role label of "+nodeName, func() (err error) {
		if node, err = f.Nodes().Get(f.t.Context(), nodeName); err == nil && !kubeobject.HasRole(node, role) {
			return fmt.Errorf("the Node has the labels %v", node.Labels)
		}
		return err
	})
	return node
}

func testNamedWorkers(f approvalFixture) {
	token, named := f.addToken(cluster.RoleWorker, "named1"), f.newNamedClient("db1")
	f.createNode(f.joinNode(named, "db1"), metav1.ObjectMeta{Name: "db1"}, corev1.ConditionUnknown)
	f.expectOutcome(kubetest.Denied, token, "db1")
	f.expectOutcome(kubetest.Denied, f.joinNode(token, "db1.example"), "db1.example", "db1")
	f.expectOutcome(kubetest.Issued, named, "db1")
	testutil.NoError(f.t, f.Nodes().Delete(f.t.Context(), "db1"))
	f.expectOutcome(kubetest.Denied, token, "db1")
}

// testNodesWithoutRecords creates Nodes as a release without name records left them.
func testNodesWithoutRecords(f approvalFixture) {
	token := f.addToken(cluster.RoleWorker, "older1")
	for nodeName, c := range map[string]struct{ status, expected string }{
		"old-named":   {`{"version":1,"running":{"role":"worker","name":"old-named"}}`, kubetest.Denied},
		"old-unnamed": {`{"version":1,"running":{"role":"worker"}}`, kubetest.Issued},
	} {
		f.createNode(f.Client, metav1.ObjectMeta{
			Name: nodeName, Labels: map[string]string{kubeobject.RoleLabelPrefix + "worker": ""},
			Annotations: map[string]string{slotupdate.StatusAnnotation: c.status},
		}, corev1.ConditionUnknown)
		// The agent's watch of Nodes is ordered, so this label shows that it has seen the Node above.
		marker := nodeName + "-marker"
		f.createNode(f.joinNode(token, marker),
			metav1.ObjectMeta{Name: marker, Labels: map[string]string{config.RoleLabelPrefix + "worker": ""}}, corev1.ConditionTrue)
		f.waitForRole(marker, "worker")
		if actual := f.waitForDecision(kubetest.SubmitCSR(f.t, token, nodeName)); actual != c.expected {
			f.t.Errorf("a token's certificate for %s was %s, expected %s", nodeName, actual, c.expected)
		}
	}
}

func testServiceNames(f approvalFixture) {
	token := f.addToken(cluster.RoleWorker, "svcdns")
	f.expectOutcome(kubetest.Denied, token, "metrics-server.kube-system.svc")
	node := f.joinNode(token, "metrics-server")
	for _, dnsName := range []string{
		"metrics-server.kube-system.svc", "metrics-server.kube-system.svc.cluster.local", "metrics-server.kube-system",
		"metrics-server.kube-dns", "metrics-server.kube-dns.kube-system",
	} {
		f.expectOutcome(kubetest.Denied, node, "metrics-server", dnsName)
	}
	f.expectOutcome(kubetest.Issued, node, "metrics-server", "metrics-server", "metrics-server.lan", "metrics-server.ec2.internal")
	f.expectOutcome(kubetest.Denied, f.joinNode(token, "kube-dns"), "kube-dns", "kube-dns")
	f.expectOutcome(kubetest.Issued, f.joinNode(f.newNamedClient("kube-dns"), "kube-dns"), "kube-dns", "kube-dns")
}

func testRoleLabels(f approvalFixture) {
	f.Cluster.Roles["edge"] = cluster.Machine{Labels: map[string]string{kubeobject.RoleLabelPrefix + "ingress": "yes"}}
	f.createNode(f.joinNode(f.addToken("edge", "edge01"), "e1"), metav1.ObjectMeta{Name: "e1", Labels: map[string]string{
		config.RoleLabelPrefix + "edge": "", config.RoleLabelPrefix + "ingress": "yes", config.RoleLabelPrefix + "gpu": "",
	}}, corev1.ConditionUnknown)
	if node := f.waitForRole("e1", "edge"); !kubeobject.HasRole(node, "ingress") || kubeobject.HasRole(node, "gpu") {
		f.t.Errorf("the labels are %v, expected the roles edge and ingress", node.Labels)
	}
	f.expectOutcome(kubetest.Pending, f.addToken(cluster.RoleWorker, "other1"), "e1")
}

func testRemoval(f approvalFixture) {
	// The agent deletes in name order, so the named Node would be deleted first.
	for _, c := range []struct {
		nodeName        string
		firstCredential *kube.Client
	}{{"remove-a", f.newNamedClient("remove-a")}, {"remove-b", f.addToken(cluster.RoleWorker, "remove")}} {
		meta := metav1.ObjectMeta{Name: c.nodeName, Labels: map[string]string{config.RemoveAfterLabel: time.Millisecond.String()}}
		f.createNode(f.joinNode(c.firstCredential, c.nodeName), meta, corev1.ConditionUnknown)
	}
	f.WaitUntil("the removal of the unnamed Node", func() error {
		if _, err := f.Nodes().Get(f.t.Context(), "remove-b"); !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("the Node still exists"))
		}
		return nil
	})
	if _, err := f.Nodes().Get(f.t.Context(), "remove-a"); err != nil {
		f.t.Errorf("the named Node was removed by its own label: %v", err)
	}
}

func testRevocation(f approvalFixture) {
	ctx := f.t.Context()
	setTokens := func(tokens ...*kube.Object) error { return bootstraptoken.Set(ctx, f.Client, 2, tokens) }
	for id, revoke := range map[string]func() error{
		"rotate": func() error { return setTokens() },
		"sameid": func() error {
			return setTokens(f.newTokenObject(cluster.RoleWorker, pki.Token{ID: "sameid", Secret: "fedcba9876543210"}))
		},
		"delete": func() error { return f.Secrets(metav1.NamespaceSystem).Delete(ctx, "bootstrap-token-delete") },
		"expire": func() error {
			return f.Apply(ctx, f.newTokenObject(cluster.RoleWorker, pki.Token{ID: "expire", Secret: "0123456789abcdef", Expires: time.Unix(1, 0)}))
		},
	} {
		token := f.addToken(cluster.RoleWorker, id)
		f.createNode(f.joinNode(token, id),
			metav1.ObjectMeta{Name: id, Labels: map[string]string{config.RoleLabelPrefix + "worker": ""}}, corev1.ConditionTrue)
		f.waitForRole(id, "worker")
		pending := f.expectOutcome(kubetest.Pending, token, id).ReadAs(f.Client)
		testutil.NoError(f.t, revoke())
		testutil.NoError(f.t, f.Nodes().Delete(ctx, id))
		if actual := f.waitForDecision(pending); actual != kubetest.Denied {
			f.t.Errorf("%s: the pending request was %s, expected %s", id, actual, kubetest.Denied)
		}
	}
}
