//go:build lab

package rollout

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubekiln/kubekiln/internal/admin/podexec"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestRolloutAgainstAPIServer(t *testing.T) {
	api := kubetest.Start(t, "--disable-admission-plugins=ServiceAccount")
	t.Run("drain respects disruption budgets", func(t *testing.T) { checkDrainRespectsBudget(t, api) })
	t.Run("forged Node annotations are ignored", func(t *testing.T) { checkForgedAnnotations(t, api) })
	t.Run("labels follow the recorded change", func(t *testing.T) { checkRecordedChange(t, api) })
	t.Run("a node update of the first release is resumed", func(t *testing.T) { checkAnnotatedUpdate(t, api) })
	t.Run("a failure to finish a node update is reported", func(t *testing.T) { checkFinishUpdateError(t, api) })
	t.Run("a concurrent run is rejected", func(t *testing.T) {
		_, first, err := acquireLock(t.Context(), api.Client, nil)
		testutil.NoError(t, err)
		first.history = history{latest: 4, unfinished: 4, targetDigest: "digest"}
		testutil.NoError(t, first.saveHistory(t.Context()))
		if _, _, err := acquireLock(t.Context(), api.Client, nil); !errors.Is(err, errLocked) {
			t.Errorf("got %v, expected %v", err, errLocked)
		}
		first.release()
		_, second, err := acquireLock(t.Context(), api.Client, nil)
		testutil.NoError(t, err)
		if second.release(); second.history != first.history {
			t.Errorf("history = %+v, expected %+v", second.history, first.history)
		}
	})
	t.Run("the operator's cordon persists after a run", func(t *testing.T) {
		r := newRollout(api.Client)
		for name, cordoned := range map[string]bool{"open": false, "cordoned": true} {
			_, err := api.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Unschedulable: cordoned}})
			testutil.NoError(t, errors.Join(err, r.cordonNode(t.Context(), name), r.cordonNode(t.Context(), name),
				r.resumeUpdates(t.Context(), false), r.joinFailures()))
			node, err := api.Nodes().Get(t.Context(), name)
			if testutil.NoError(t, err); node.Spec.Unschedulable != cordoned || node.Annotations[upgradingAnnotation] != "" {
				t.Errorf("%s: got %+v and %v, expected Unschedulable=%t and no annotation", name, node.Spec, node.Annotations, cordoned)
			}
		}
	})
}

func checkDrainRespectsBudget(t *testing.T, api *kubetest.API) {
	ctx, pods := t.Context(), api.Pods(metav1.NamespaceDefault)
	for name, owner := range map[string]string{"guarded": "ReplicaSet", "helper": "ReplicaSet", "daemon": "DaemonSet", "bare": ""} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name, podexec.PurposeLabel: podPurpose}},
			Spec:       corev1.PodSpec{NodeName: "w1", Containers: []corev1.Container{{Name: "c", Image: "i"}}, TerminationGracePeriodSeconds: new(int64(0))},
		}
		if owner != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: owner, Name: name, UID: "1", Controller: new(true)}}
		}
		var err error
		api.WaitUntil("the pod to be accepted", func() error { _, err = pods.Create(ctx, pod); return err })
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
		_, err = pods.Update(ctx, name+"/status", pod)
		testutil.NoError(t, err)
	}
	budgets := kube.For[policyv1.PodDisruptionBudget](api.Client, "policy/v1", metav1.NamespaceDefault, "poddisruptionbudgets")
	budget, err := budgets.Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "quorum"}, Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "guarded"}},
	}})
	testutil.NoError(t, err)
	// No controller runs here, so the test sets the budget's status.
	allow := func(count int32) {
		budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: count, CurrentHealthy: 1 + count, DesiredHealthy: 1}
		budget, err = budgets.Update(ctx, "quorum/status", budget)
		testutil.NoError(t, err)
	}
	allow(0)
	if err := drainNode(ctx, api.Client, "w1", "helper", 0); err == nil || !strings.Contains(err.Error(), "default/guarded: The disruption budget quorum") {
		t.Fatalf("got %v, expected a disruption budget error", err)
	}
	allow(1)
	testutil.NoError(t, drainNode(ctx, api.Client, "w1", "helper", time.Minute))
	for name, isDeleted := range map[string]bool{"guarded": true, "helper": true, "daemon": false, "bare": false} {
		if _, err := pods.Get(ctx, name); apierrors.IsNotFound(err) != isDeleted {
			t.Errorf("%s: got %v, expected deleted=%t", name, err, isDeleted)
		}
	}
}
