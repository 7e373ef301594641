package kubeobject

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestIsNodeReadyUsesOnlyReadyCondition(t *testing.T) {
	for status, expected := range map[corev1.ConditionStatus]bool{"True": true, "False": false, "Unknown": false} {
		node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}, {Type: corev1.NodeReady, Status: status, Message: "message"},
		}}}
		if actual, reason := IsNodeReady(node); actual != expected || reason != "message" {
			t.Errorf("status %s: got %v and %q, expected %v and the condition's message", status, actual, reason, expected)
		}
	}
}

func TestInternalIPsSkipsExternalAndInvalidAddresses(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
		{Type: corev1.NodeExternalIP, Address: "198.51.100.1"}, {Type: corev1.NodeInternalIP, Address: "2001:db8::21"},
		{Type: corev1.NodeInternalIP, Address: "w1"}, {Type: corev1.NodeInternalIP, Address: "::ffff:192.0.2.21"},
	}}}
	if actual, expected := fmt.Sprint(InternalIPs(node)), "[2001:db8::21 192.0.2.21]"; actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}
