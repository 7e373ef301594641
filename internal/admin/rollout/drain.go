package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
)

// drainNode evicts the pods of a cordoned node, subject to their disruption budgets, and waits until they are deleted. A pod
// without a controller is not evicted: once its budget permits an eviction, it remains for the kubelet to restart.
// helperPod, in kube-system, is the only pod that is exempt by name.
func drainNode(ctx context.Context, api *kube.Client, node, helperPod string, timeout time.Duration) error {
	var initialPods []*corev1.Pod
	err := retryWithTimeout(ctx, timeout, func() error {
		pods, err := api.Pods("").WithFields("spec.nodeName=" + node).List(ctx)
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			return isExemptFromDrain(pod) || pod.Namespace == metav1.NamespaceSystem && pod.Name == helperPod
		})
		if initialPods == nil {
			initialPods = slices.Clone(pods)
		}
		var errs []error
		for _, pod := range pods {
			// The replacement of a pod that tolerates the cordon may be scheduled on this node again.
			if !slices.ContainsFunc(initialPods, func(p *corev1.Pod) bool { return p.UID == pod.UID }) {
				continue
			}
			if err := evictPod(ctx, api, pod); err != nil {
				errs = append(errs, fmt.Errorf("%s/%s: %w", pod.Namespace, pod.Name, err))
			}
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return fmt.Errorf("drain: %w", err)
	}
	return nil
}

func isExemptFromDrain(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed ||
		metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) || owner != nil && owner.Kind == "DaemonSet"
}

var errTerminating = errors.New("the pod has not terminated yet")

// evictPod returns nil when the pod no longer blocks the drain.
func evictPod(ctx context.Context, api *kube.Client, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return errTerminating
	}
	eviction := &policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	isUnmanaged := metav1.GetControllerOf(pod) == nil
	if isUnmanaged {
		eviction.DeleteOptions.DryRun = []string{metav1.DryRunAll}
	}
	_, err := kube.For[policyv1.Eviction](api, "v1", pod.Namespace, "pods/"+pod.Name+"/eviction").Create(ctx, eviction)
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return errors.New(cause.Message)
	}
	if err == nil && !isUnmanaged {
		return errTerminating
	}
	return err
}
