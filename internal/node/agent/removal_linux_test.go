package agent

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

func TestOnlyLabeledUnreachableNodesExpire(t *testing.T) {
	newNode := func(name, label string, ready corev1.ConditionStatus) *corev1.Node {
		n := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}}
		n.Name, n.Labels = name, map[string]string{config.RemoveAfterLabel: label}
		return n
	}
	nodes := []*corev1.Node{
		newNode("flapping", "15m", corev1.ConditionUnknown), newNode("terminated", "15m", corev1.ConditionUnknown),
		newNode("named", "", corev1.ConditionUnknown), newNode("exempt", "never", corev1.ConditionUnknown),
		newNode("not-ready", "15m", corev1.ConditionFalse),
	}
	s, start := unreachableSince{}, time.Now()
	early := s.findExpired(nodes, start)
	early = append(early, s.findExpired(nodes[1:], start.Add(10*time.Minute))...)
	if late := s.findExpired(nodes, start.Add(16*time.Minute)); len(early) != 0 || len(late) != 1 || late[0].Name != "terminated" {
		t.Errorf("expired Nodes: got %v before the timeout and %v after it, expected only \"terminated\" after it", early, late)
	}
}
