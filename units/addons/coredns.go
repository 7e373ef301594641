package addons

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/release"
)

// getClusterDNSAddress returns the tenth Service address, which is the conventional DNS address.
func getClusterDNSAddress(c *cluster.Cluster) netip.Addr { return c.ServiceIP(10) }

func buildCoreDNS(c *cluster.Cluster, r *release.Set) []object {
	const name, app = "coredns", "kube-dns"
	configMap, volume := newCorefileVolume(name, "Corefile", renderServerBlock(".",
		"errors",
		// Binding only to the pod IP prevents a forwarding loop through a loopback resolver.
		"bind {$POD_IP}",
		"health {\n        lameduck 5s\n    }",
		"ready",
		"kubernetes "+c.Network.Domain+" in-addr.arpa ip6.arpa {\n        pods insecure\n        fallthrough in-addr.arpa ip6.arpa\n    }",
		"prometheus :9153",
		"forward . /etc/resolv.conf",
		"cache 30",
		"loop",
		"reload",
		"loadbalance"))
	// Operators add zones to the ConfigMap, and a control-plane restart must not revert their edits.
	configMap.Annotations = map[string]string{config.CreateOnlyAnnotation: "true"}

	container := corev1.Container{
		Name: name, Image: r.Image("coredns"), Args: []string{"-conf", "/etc/coredns/Corefile"},
		Env:             []corev1.EnvVar{newFieldEnvVar("POD_IP", "status.podIP")},
		Resources:       newResourceRequests("100m", "70Mi"),
		VolumeMounts:    []corev1.VolumeMount{{Name: volume.Name, MountPath: "/etc/coredns", ReadOnly: true}},
		LivenessProbe:   newLivenessProbe("/health", 8080),
		ReadinessProbe:  newHTTPProbe("/ready", 8181, 3, 5),
		SecurityContext: newUnprivilegedContext("NET_BIND_SERVICE"),
	}
	dnsDeployment := newDeployment(name, app, corev1.PodSpec{
		ServiceAccountName: name, PriorityClassName: "system-cluster-critical", DNSPolicy: corev1.DNSDefault,
		Tolerations: controlPlaneTolerations, Containers: []corev1.Container{container}, Volumes: []corev1.Volume{volume},
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{newSpreadConstraint(c, app)},
	})
	if !c.Addons.DNSAutoscaler {
		dnsDeployment.Spec.Replicas = new(int32(2))
	}
	return append(
		buildServiceAccount(name,
			newPolicyRule("list watch", "", "endpoints services pods namespaces"),
			newPolicyRule("list watch", "discovery.k8s.io", "endpointslices")),
		configMap, dnsDeployment,
		newService(app, corev1.ServiceSpec{ClusterIP: getClusterDNSAddress(c).String(), Ports: []corev1.ServicePort{
			newServicePort("dns", corev1.ProtocolUDP, 53, 53),
			newServicePort("dns-tcp", corev1.ProtocolTCP, 53, 53),
			newServicePort("metrics", corev1.ProtocolTCP, 9153, 9153),
		}}))
}

// newSpreadConstraint spreads the pods of app across nodes. If a second node is guaranteed, the second pod waits for
// it: otherwise both would be scheduled on the first Ready node, which would be a single point of failure.
func newSpreadConstraint(c *cluster.Cluster, app string) corev1.TopologySpreadConstraint {
	s := corev1.TopologySpreadConstraint{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: newAppSelector(app),
	}
	if len(c.ListNodesByRole(cluster.RoleControlPlane)) > 1 {
		s.WhenUnsatisfiable, s.MinDomains = corev1.DoNotSchedule, new(int32(2))
		s.NodeTaintsPolicy, s.MatchLabelKeys = new(corev1.NodeInclusionPolicyHonor), []string{"pod-template-hash"}
	}
	return s
}

// renderServerBlock returns one server block of a Corefile.
func renderServerBlock(zones string, plugins ...string) string {
	return zones + " {\n    " + strings.Join(plugins, "\n    ") + "\n}\n"
}

// newCorefileVolume returns a ConfigMap that contains a Corefile, and a volume that projects it under the name file.
func newCorefileVolume(name, file, content string) (*corev1.ConfigMap, corev1.Volume) {
	configMap := &corev1.ConfigMap{
		TypeMeta: newTypeMeta("v1", "ConfigMap"), ObjectMeta: newSystemObjectMeta(name),
		Data: map[string]string{"Corefile": content},
	}
	return configMap, corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: name},
		Items:                []corev1.KeyToPath{{Key: "Corefile", Path: file}},
	}}}
}
