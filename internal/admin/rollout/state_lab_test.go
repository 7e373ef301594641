//go:build lab

package rollout

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

func newRollout(api *kube.Client) *Rollout { return &Rollout{API: api, failures: map[string]error{}} }

// forgedSlot reports the release "os/new", with a label and a taint that no cluster file has.
var forgedSlot = slotupdate.Slot{Release: slotupdate.Release{System: "os", ConfigMetadata: slotupdate.ConfigMetadata{
	Config: "new", Registration: slotupdate.Registration{
		Labels: map[string]string{kubeobject.RoleLabelPrefix + cp: ""}, Taints: []slotupdate.Taint{{Key: "forged", Effect: "NoSchedule"}},
	},
}}}

// createForgedNode creates a Ready Node with the operator's label and taint "quarantine". It reports a passed trial
// of forgedSlot during the boot "second", from a slot that had that label and taint.
func createForgedNode(t *testing.T, api *kubetest.API, name, updateAnnotation string, isCordoned bool) {
	inactive := slotupdate.Slot{}
	inactive.Labels, inactive.Taints = map[string]string{"quarantine": "yes"}, []slotupdate.Taint{{Key: "quarantine", Effect: "NoSchedule"}}
	status, err := json.Marshal(slotupdate.Status{Version: 1, BootID: "second", Running: forgedSlot, Inactive: &inactive})
	testutil.NoError(t, err)
	_, err = api.Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: inactive.Labels, Annotations: map[string]string{slotupdate.StatusAnnotation: string(status), upgradingAnnotation: updateAnnotation},
		},
		Spec: corev1.NodeSpec{Unschedulable: isCordoned, Taints: []corev1.Taint{{Key: "quarantine", Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			NodeInfo: corev1.NodeSystemInfo{BootID: "second"}, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	})
	testutil.NoError(t, err)
}

// resumeAndCheck resumes all node updates, and checks that a Node of createForgedNode has gained only expectedLabels.
func resumeAndCheck(t *testing.T, r *Rollout, importAnnotations bool, name string, expectedCordon bool, expectedLabels map[string]string) *corev1.Node {
	t.Helper()
	testutil.NoError(t, errors.Join(r.resumeUpdates(t.Context(), importAnnotations), r.joinFailures()))
	node, err := r.API.Nodes().Get(t.Context(), name)
	testutil.NoError(t, err)
	labels := map[string]string{"quarantine": "yes"}
	maps.Copy(labels, expectedLabels)
	taints := map[string]bool{}
	for _, taint := range node.Spec.Taints {
		taints[taint.Key] = true
	}
	if !maps.Equal(node.Labels, labels) || !taints["quarantine"] || taints["forged"] || node.Spec.Unschedulable != expectedCordon {
		t.Errorf("%s has the labels %v and the spec %+v", name, node.Labels, node.Spec)
	}
	return node
}

const annotatedUpdate = `{"cordoned":true,"from":"first","to":"os/new"}`

func checkForgedAnnotations(t *testing.T, api *kubetest.API) {
	r := newRollout(api.Client)
	createForgedNode(t, api, "forged", annotatedUpdate, true)
	node := resumeAndCheck(t, r, false, "forged", true, nil)
	kubelet := api.NewClient(pki.Kubeconfig{Pair: api.IssueCertificate(kubeobject.NodeUserPrefix+node.Name, kubeobject.NodeGroup)})
	if err := newRollout(kubelet).saveState(t.Context(), node, &nodeState{}); !apierrors.IsForbidden(err) {
		t.Errorf("the node's write of its state returned %v, expected Forbidden", err)
	}
	testutil.NoError(t, api.Nodes().Delete(t.Context(), node.Name))
}

func checkRecordedChange(t *testing.T, api *kubetest.API) {
	const name = "relabelled"
	createForgedNode(t, api, name, "", false)
	change := &registrationChange{}
	change.From.Labels, change.To.Labels = map[string]string{"rack": "a"}, map[string]string{"rack": "b", "zone": "z"}
	upgrade := newRollout(api.Client)
	upgrade.number = 3
	testutil.NoError(t, errors.Join(upgrade.cordonNode(t.Context(), name), upgrade.recordTrialBoot(t.Context(), name, "first", forgedSlot, change)))
	resumeAndCheck(t, newRollout(api.Client), false, name, false, change.To.Labels)

	rollback := newRollout(api.Client)
	rollback.rollbackNumber = 3
	for range 2 {
		testutil.NoError(t, rollback.recordTrialBoot(t.Context(), name, "first", forgedSlot, nil))
		resumeAndCheck(t, rollback, false, name, false, change.From.Labels)
	}
}

func checkAnnotatedUpdate(t *testing.T, api *kubetest.API) {
	createForgedNode(t, api, "interrupted", annotatedUpdate, true)
	recorded, err := parseHistory(map[string]string{"kubekiln.io/unfinished-rollout": "1"})
	testutil.NoError(t, err)
	resumeAndCheck(t, newRollout(api.Client), recorded.hasLegacyAnnotations, "interrupted", false, nil)
}

// nodeUpdateFailure makes every update of a Node fail as if it had been deleted.
type nodeUpdateFailure struct{ next http.RoundTripper }

func (f nodeUpdateFailure) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/nodes/") {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Request: request}, nil
	}
	return f.next.RoundTrip(request)
}

func checkFinishUpdateError(t *testing.T, api *kubetest.API) {
	const name = "stuck"
	createForgedNode(t, api, name, "", false)
	testutil.NoError(t, newRollout(api.Client).cordonNode(t.Context(), name))
	config := api.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return nodeUpdateFailure{next} })
	client, err := kube.New(config)
	testutil.NoError(t, err)
	r := newRollout(client)
	if err := r.resumeUpdates(t.Context(), false); err != nil || !apierrors.IsNotFound(r.failures[name]) {
		t.Errorf("resumeUpdates returned %v, with the failures %v", err, r.failures)
	}
	resumeAndCheck(t, newRollout(api.Client), false, name, false, nil)
}
