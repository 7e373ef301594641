package addons

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/release"
)

// buildDNSAutoscaler scales CoreDNS to one pod per 16 nodes or 256 cores, and to at least two pods if there are two nodes.
func buildDNSAutoscaler(c *cluster.Cluster, r *release.Set) []object {
	if !c.Addons.DNSAutoscaler {
		return nil
	}
	const name = "dns-autoscaler"
	scale := newPolicyRule("get update", "apps", "deployments/scale")
	scale.ResourceNames = []string{"coredns"}
	return append(
		buildServiceAccount(name, newPolicyRule("list watch", "", "nodes"), scale, newPolicyRule("get create", "", "configmaps")),
		newDeployment(name, name, corev1.PodSpec{
			ServiceAccountName: name, PriorityClassName: "system-cluster-critical", Tolerations: controlPlaneTolerations,
			Containers: []corev1.Container{{
				Name: "autoscaler", Image: r.Image("dnsAutoscaler"),
				Command: []string{
					"/cluster-proportional-autoscaler",
					"--namespace=kube-system",
					"--configmap=" + name,
					"--target=Deployment/coredns",
					`--default-params={"linear":{"coresPerReplica":256,"nodesPerReplica":16,"preventSinglePointFailure":true,"includeUnschedulableNodes":true}}`,
				},
				Resources: newResourceRequests("20m", "10Mi"), SecurityContext: newUnprivilegedContext(),
			}},
		}))
}
