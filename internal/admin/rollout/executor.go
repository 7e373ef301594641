package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/admin/podexec"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

const (
	// maxAttempts bounds the attempts of a request that fails because the connection or the node goes down.
	maxAttempts = 3
	// podPurpose is the value of podexec.PurposeLabel.
	podPurpose = "upgrade"
	// podHelper is the mount point of the host's kubekiln-node in the pod.
	podHelper = "/kubekiln-node"
	// podUploadedHelper is the path of the workstation's kubekiln-node in the pod, after uploadHelper.
	podUploadedHelper = "/kubekiln-node.uploaded"
	// podHostBinaries is the mount point of the host's /usr/bin.
	podHostBinaries = "/host-bin"
	// execTimeout bounds one command in the pod, which is long enough to transfer a complete OS.
	execTimeout = time.Hour
)

// nodeExecutor runs the host's kubekiln-node on one node, in a privileged pod that exists until deletePod is called.
type nodeExecutor struct {
	*Rollout
	node string
	// pod was started during the boot bootID.
	pod, bootID string
}

func (executor *nodeExecutor) logf(format string, args ...any) {
	executor.Progress.Printf("%s: %s", executor.node, sanitizeText(fmt.Sprintf(format, args...)))
}

// sendWithRetry sends an idempotent request that contains no secret, with retries.
func (executor *nodeExecutor) sendWithRetry(ctx context.Context, r slotupdate.Request) error {
	return executor.retryInPod(ctx, func() error { return executor.sendRequest(ctx, r) })
}

// retryInPod calls operation with a running pod, and again with a new pod after an error that is not permanent.
func (executor *nodeExecutor) retryInPod(ctx context.Context, operation func() error) error {
	policy := retry.Policy{Backoff: retry.Constant(0), MaxAttempts: maxAttempts, OnFailure: func(failure retry.Failure) {
		executor.logf("retrying: %v", failure.Err)
		executor.deletePod()
	}}
	// ensurePod has already retried, so its error ends the attempts. It is not marked as permanent, which would mean a rejection.
	var podErr error
	err := policy.Do(ctx, func() error {
		if podErr = executor.ensurePod(ctx); podErr != nil {
			return nil //nolint:nilerr // podErr is returned below.
		}
		return operation()
	})
	return cmp.Or(podErr, err)
}

// sendRequest sends a request that contains no secret. It returns a permanent error if the node rejects it.
func (executor *nodeExecutor) sendRequest(ctx context.Context, r slotupdate.Request) error {
	r.BootID = executor.bootID
	return executor.execCommand(ctx, []string{podHelper, slotupdate.SlotCommand}, func(stream io.ReadWriter) error { return r.Send(stream, nil, nil) })
}

// execCommand runs a command in the pod. An exit status of 1 and a timeout are permanent errors.
func (executor *nodeExecutor) execCommand(ctx context.Context, command []string, communicate func(io.ReadWriter) error) error {
	errTimeout := fmt.Errorf("%s timed out after %s", command[0], execTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, execTimeout, errTimeout)
	defer cancel()
	err := podexec.Exec(ctx, executor.API, executor.pod, command, communicate)
	if exitErr := new(podexec.ExitError); errors.As(err, &exitErr) {
		return retry.Permanent(errors.New(sanitizeText(exitErr.Error())))
	}
	if err != nil && errors.Is(context.Cause(ctx), errTimeout) {
		return retry.Permanent(errTimeout)
	}
	return err
}

// uploadHelper copies the workstation's kubekiln-node into the pod, using the binaries of the node's base OS.
func (executor *nodeExecutor) uploadHelper(ctx context.Context, arch string) error {
	path, _, err := executor.Project.Release.ResolveHelper(arch)
	if err != nil {
		return retry.Permanent(err)
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return retry.Permanent(err)
	}
	script := fmt.Sprintf("PATH=%s; head -c %d >%s && chmod 700 %[3]s", podHostBinaries, len(binary), podUploadedHelper)
	err = executor.execCommand(ctx, []string{podHostBinaries + "/sh", "-c", script}, func(stream io.ReadWriter) error {
		_, err := stream.Write(binary)
		return err
	})
	if err != nil {
		return fmt.Errorf("upload kubekiln-node: %w", err)
	}
	return nil
}

// ensurePod waits until the node is up and has a running pod from this boot.
func (executor *nodeExecutor) ensurePod(ctx context.Context) error {
	pods := executor.API.Pods(metav1.NamespaceSystem)
	err := retryWithTimeout(ctx, executor.TrialTimeout+apiRetryTimeout, func() error {
		host, err := executor.API.Nodes().Get(ctx, executor.node)
		if err != nil {
			return permanentIf(apierrors.IsNotFound(err), err)
		}
		status := getCurrentStatus(host)
		if ready, reason := kubeobject.IsNodeReady(host); !ready || status == nil {
			return fmt.Errorf("the node is not up: %s", sanitizeText(reason))
		}
		if status.BootID != executor.bootID {
			executor.deletePod()
		}
		if executor.pod == "" {
			pod, err := pods.Create(context.WithoutCancel(ctx), newHelperPod(host, status))
			if err != nil {
				return permanentIf(apierrors.IsForbidden(err) || apierrors.IsInvalid(err), err)
			}
			executor.pod, executor.bootID = pod.Name, status.BootID
		}
		pod, err := pods.Get(ctx, executor.pod)
		if apierrors.IsNotFound(err) || err == nil && (pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded) {
			executor.deletePod()
		}
		if err != nil {
			return err
		}
		return kubeobject.CheckPodRunning(pod)
	})
	if err != nil {
		return fmt.Errorf("start a pod on the node: %w", err)
	}
	return nil
}

func permanentIf(condition bool, err error) error {
	if condition {
		return retry.Permanent(err)
	}
	return err
}

// deletePod deletes the pod, even after an interrupt. If that fails, the pod terminates at its active deadline.
func (executor *nodeExecutor) deletePod() {
	if executor.pod != "" {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if err := executor.API.Pods(metav1.NamespaceSystem).Delete(ctx, executor.pod); err != nil && !apierrors.IsNotFound(err) {
			executor.logf("cannot delete the pod %s, which the next run deletes: %v", executor.pod, err)
		}
		executor.pod = ""
	}
}

// deleteStalePods deletes the pods that a killed run did not delete.
func (r *Rollout) deleteStalePods(ctx context.Context) error {
	pods, err := r.API.Pods(metav1.NamespaceSystem).WithLabels(podexec.PurposeLabel + "=" + podPurpose).List(ctx)
	if err != nil {
		return fmt.Errorf("list the pods of earlier runs: %w", err)
	}
	for _, pod := range pods {
		(&nodeExecutor{Rollout: r, node: pod.Spec.NodeName, pod: pod.Name}).deletePod()
	}
	return nil
}

func newHelperPod(host *corev1.Node, status *slotupdate.Status) *corev1.Pod {
	pod := podexec.New(host, podPurpose, status.Running.Sandbox)
	pod.Spec.HostPID = true
	container := &pod.Spec.Containers[0]
	container.SecurityContext = &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))}
	// A kubekiln-node from a plain "go install" needs the host's C library.
	mounts := [][2]string{{config.NodeBinary, podHelper}, {"/lib", "/lib"}, {"/usr/bin", podHostBinaries}}
	if host.Status.NodeInfo.Architecture == "amd64" {
		mounts = append(mounts, [2]string{"/lib64", "/lib64"})
	}
	for i, mount := range mounts {
		name := fmt.Sprint("host-", i)
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: mount[0]}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mount[1], ReadOnly: true})
	}
	return pod
}
