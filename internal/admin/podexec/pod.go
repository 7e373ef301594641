// Package podexec connects the workstation to a node through the Kubernetes API. It defines a short-lived idle pod in
// kube-system, and opens streams to that pod.
package podexec

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// PurposeLabel records the purpose of each such pod.
const PurposeLabel = "kubekiln.io/purpose"

// podDeadlineSeconds terminates a pod that a killed command did not delete.
const podDeadlineSeconds = 3600

// New returns an unprivileged pod on the host network of node. Its image is the sandbox image that the node
// reports, which needs no pull, or else image.
func New(node *corev1.Node, purpose, image string) *corev1.Pod {
	if status := slotupdate.ParseStatus(node.Annotations); status != nil {
		image = status.Running.Sandbox
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "kubekiln-" + purpose + "-", Labels: map[string]string{PurposeLabel: purpose}},
		Spec: corev1.PodSpec{
			NodeName:                      node.Name,
			HostNetwork:                   true,
			DNSPolicy:                     corev1.DNSDefault,
			RestartPolicy:                 corev1.RestartPolicyNever,
			Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			AutomountServiceAccountToken:  new(false),
			ActiveDeadlineSeconds:         new(int64(podDeadlineSeconds)),
			TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{{
				Name: "idle", Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
				SecurityContext: &corev1.SecurityContext{
					RunAsUser: new(int64(65535)), AllowPrivilegeEscalation: new(false),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}
