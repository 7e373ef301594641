package addons

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/release"
)

// buildNetworkPolicyController runs kube-network-policies, which enforces NetworkPolicy for the built-in network.
func buildNetworkPolicyController(c *cluster.Cluster, r *release.Set) []object {
	if c.Network.CNI != cluster.CNIBuiltin {
		return nil
	}
	const name = "kube-network-policies"
	return append(
		buildServiceAccount(name,
			newPolicyRule("list watch", "", "pods namespaces"),
			newPolicyRule("list watch", "networking.k8s.io", "networkpolicies")),
		newDaemonSet(name, corev1.PodSpec{
			ServiceAccountName: name, HostNetwork: true, PriorityClassName: "system-node-critical", Tolerations: allTaintTolerations,
			// The controller receives a pod's address from the runtime through NRI, before the pod sends any packet.
			Volumes: []corev1.Volume{
				newHostPathVolume("nri", "/var/run/nri", corev1.HostPathDirectoryOrCreate),
				newHostPathVolume("netns", "/var/run/netns", corev1.HostPathDirectoryOrCreate),
			},
			Containers: []corev1.Container{{
				Name: name, Image: r.Image(name),
				Command:         []string{"/bin/netpol", "--hostname-override=$(NODE_NAME)", "--metrics-bind-address=127.0.0.1:9080"},
				Env:             []corev1.EnvVar{newFieldEnvVar("NODE_NAME", "spec.nodeName")},
				Resources:       newResourceRequests("50m", "50Mi"),
				SecurityContext: &corev1.SecurityContext{Privileged: new(true)},
				VolumeMounts: []corev1.VolumeMount{
					{Name: "nri", MountPath: "/var/run/nri"},
					{Name: "netns", MountPath: "/var/run/netns", MountPropagation: new(corev1.MountPropagationHostToContainer)},
				},
			}},
		}))
}
