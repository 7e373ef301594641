package addons

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/release"
)

// GetPodDNSAddress returns the DNS server address for pods: the node-local cache, or CoreDNS.
func GetPodDNSAddress(c *cluster.Cluster) netip.Addr {
	switch dns := getClusterDNSAddress(c); {
	case !c.Addons.NodeLocalDNS:
		return dns
	case dns.Is4():
		return netip.MustParseAddr("169.254.20.10")
	default:
		return netip.MustParseAddr("fd6b:696c:6e00::a")
	}
}

// buildNodeLocalDNS runs a DNS cache on a dedicated address. Intercepting CoreDNS's address instead works only with
// kube-proxy's iptables mode.
func buildNodeLocalDNS(c *cluster.Cluster, r *release.Set) []object {
	if !c.Addons.NodeLocalDNS {
		return nil
	}
	const name = "node-local-dns"
	cacheAddress := GetPodDNSAddress(c)
	// All queries are forwarded to CoreDNS, so that zones added to its Corefile apply.
	config, volume := newCorefileVolume(name, "Corefile.base", renderServerBlock(".",
		"errors",
		"bind "+cacheAddress.String(),
		"health "+netip.AddrPortFrom(cacheAddress, 8080).String(),
		"prometheus :9253",
		"forward . "+getClusterDNSAddress(c).String()+" {\n        force_tcp\n    }",
		"cache 30",
		"reload"))
	probe := newLivenessProbe("/health", 8080)
	probe.HTTPGet.Host = cacheAddress.String()
	return []object{config, newDaemonSet(name, corev1.PodSpec{
		HostNetwork: true, DNSPolicy: corev1.DNSDefault, PriorityClassName: "system-node-critical",
		AutomountServiceAccountToken: new(false), Tolerations: allTaintTolerations,
		Volumes: []corev1.Volume{volume, newHostPathVolume("xtables-lock", "/run/xtables.lock", corev1.HostPathFileOrCreate)},
		Containers: []corev1.Container{{
			Name: "node-cache", Image: r.Image("nodeLocalDNS"),
			Args:            []string{"-localip", cacheAddress.String(), "-conf", "/etc/Corefile", "-upstreamsvc", "kube-dns"},
			Resources:       newResourceRequests("25m", "5Mi"),
			LivenessProbe:   probe,
			SecurityContext: &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_ADMIN"}}},
			VolumeMounts: []corev1.VolumeMount{
				{Name: volume.Name, MountPath: "/etc/coredns"},
				{Name: "xtables-lock", MountPath: "/run/xtables.lock"},
			},
		}},
	})}
}
