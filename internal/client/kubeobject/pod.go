package kubeobject

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// CheckPodRunning returns nil if a container of pod is running, and otherwise an error with the reason.
func CheckPodRunning(pod *corev1.Pod) error {
	for _, container := range pod.Status.ContainerStatuses {
		if container.State.Running != nil {
			return nil
		}
		if waiting := container.State.Waiting; waiting != nil {
			return errors.New(strings.TrimSpace(waiting.Reason + " " + waiting.Message))
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Message != "" {
			return errors.New(condition.Message)
		}
	}
	return fmt.Errorf("the pod's phase is %s", pod.Status.Phase)
}
