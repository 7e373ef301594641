// Package kubeobject interprets Nodes, Pods and the certificate signing requests of kubelets. It sends no API requests.
package kubeobject

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// IsNodeReady reports whether a Node is Ready and, if it is not, the condition's message.
func IsNodeReady(node *corev1.Node) (ready bool, reason string) {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue, condition.Message
		}
	}
	return false, "the kubelet has not reported yet"
}

// RoleLabelPrefix precedes the role in a Node's role labels. A kubelet may not set these labels.
const RoleLabelPrefix = "node-role.kubernetes.io/"

// HasRole reports whether node has the label of role.
func HasRole(node *corev1.Node, role string) bool {
	_, ok := node.Labels[RoleLabelPrefix+role]
	return ok
}

// InternalIPs returns a Node's addresses inside the cluster, the primary one first.
func InternalIPs(node *corev1.Node) []netip.Addr {
	var ips []netip.Addr
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			ips = append(ips, ip.Unmap())
		}
	}
	return ips
}
