package localcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

// pollPolicy's delay grows with the response time, so that polling adds little load to a slow API server.
var pollPolicy = retry.Policy{Backoff: func(f retry.Failure) time.Duration {
	return min(max(10*f.Latency, 500*time.Millisecond), 10*time.Second)
}}

// errPending replaces the error of a poll, so that pollPolicy also retries one that a client has marked as permanent.
var errPending = errors.New("pending")

// Poll calls check until it returns nil. If ctx is done first, the returned error includes the last error of check.
func Poll(ctx context.Context, check func() error) error {
	var lastErr error
	if pollPolicy.Do(ctx, func() error {
		err := check()
		if err == nil {
			return nil
		}
		if lastErr == nil || ctx.Err() == nil {
			lastErr = err
		}
		return errPending
	}) != nil {
		return fmt.Errorf("%w\nstill waiting: %w", context.Cause(ctx), lastErr)
	}
	return nil
}

// StatusObserver receives the status of a node or its pod at each poll.
type StatusObserver func(node, status string)

// IgnoreStatus is a StatusObserver that does nothing.
func IgnoreStatus(_, _ string) {}

// WaitReady waits until at least count nodes are Ready, and returns the Ready nodes.
func WaitReady(ctx context.Context, api *kube.Client, count int, observe StatusObserver) (ready []*corev1.Node, err error) {
	err = Poll(ctx, func() error {
		nodes, err := api.Nodes().List(ctx)
		if err != nil {
			return err
		}
		var reasons strings.Builder
		ready = slices.DeleteFunc(nodes, func(n *corev1.Node) bool {
			ok, reason := kubeobject.IsNodeReady(n)
			observe(n.Name, fmt.Sprint(ok, " ", reason))
			if !ok {
				fmt.Fprintf(&reasons, "; %s: %s", n.Name, reason)
			}
			return !ok
		})
		if len(ready) < count {
			return fmt.Errorf("%d of %d nodes are Ready%s", len(ready), count, &reasons)
		}
		return nil
	})
	return ready, err
}

// RunPods waits until a new pod of image runs on each of the nodes that accepts workloads, or on all of them if none
// does, and then deletes the pods. It returns the names of those nodes.
func RunPods(ctx context.Context, api *kube.Client, image string, nodes []*corev1.Node, observe StatusObserver) ([]string, error) {
	if workloadNodes := slices.DeleteFunc(slices.Clone(nodes), hasNonWorkerRoleTaint); len(workloadNodes) > 0 {
		nodes = workloadNodes
	}
	// The client chooses the names, so that a create request that is repeated after a timeout adds no second pod.
	// A cluster-wide Pod Security default does not apply to kube-system.
	pods, podNames := api.Pods(metav1.NamespaceSystem), map[string]string{}
	for _, node := range nodes {
		podNames[node.Name] = "kubekiln-check-" + rand.String(8)
	}
	ensurePodRunning := func(node *corev1.Node) error {
		pod, err := pods.Get(ctx, podNames[node.Name])
		if apierrors.IsNotFound(err) {
			pod, err = pods.Create(ctx, newCheckPod(podNames[node.Name], node, image))
		}
		if err != nil {
			return err
		}
		err = kubeobject.CheckPodRunning(pod)
		observe(node.Name, fmt.Sprint("pod: ", err))
		return err
	}
	err := Poll(ctx, func() error {
		var errs []error
		for _, node := range nodes {
			if err := ensurePodRunning(node); err != nil {
				errs = append(errs, fmt.Errorf("a pod on %s: %w", node.Name, err))
			}
		}
		return errors.Join(errs...)
	})
	var names []string
	for _, node := range nodes {
		if names = append(names, node.Name); err == nil {
			err = pods.Delete(ctx, podNames[node.Name])
		}
	}
	return names, err
}

// hasNonWorkerRoleTaint reports whether node has the taint of a non-worker role, which excludes ordinary pods.
func hasNonWorkerRoleTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		role, ok := strings.CutPrefix(t.Key, kubeobject.RoleLabelPrefix)
		return ok && !cluster.IsWorkerRole(role)
	})
}

// newCheckPod returns a pod that the scheduler assigns to node. It tolerates the node's taints, except those that report its health.
func newCheckPod(name string, node *corev1.Node, image string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			NodeSelector:                  map[string]string{corev1.LabelHostname: node.Labels[corev1.LabelHostname]},
			Containers:                    []corev1.Container{{Name: "check", Image: image, ImagePullPolicy: corev1.PullIfNotPresent}},
			TerminationGracePeriodSeconds: new(int64),
		},
	}
	for _, taint := range node.Spec.Taints {
		if !strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists})
		}
	}
	return pod
}
