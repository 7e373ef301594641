package addons

import (
	"io/fs"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/redact"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/release"
)

// buildTraefik runs Traefik on every schedulable node. A port in the NodePort range is served by every node; any other
// port is a host port on the schedulable nodes.
func buildTraefik(c *cluster.Cluster, r *release.Set) []object {
	ingress := c.Addons.Ingress
	if ingress == nil || ingress.Controller != "traefik" {
		return nil
	}
	const name = "traefik"
	container := corev1.Container{
		Name: name, Image: r.Image("ingress"),
		Args: slices.Concat([]string{
			"--entryPoints.web.address=:8000",
			"--entryPoints.websecure.address=:8443",
			"--entryPoints.websecure.http.tls=true",
			"--entryPoints.traefik.address=:8080",
			"--entryPoints.web.asDefault=true",
			"--entryPoints.websecure.asDefault=true",
			"--ping=true",
			"--providers.kubernetesIngress=true",
			"--global.checkNewVersion=false",
		}, escapeContainerArgs(ingress.Args)),
		Resources: newResourceRequests("50m", "64Mi"), SecurityContext: newUnprivilegedContext(),
		LivenessProbe: newLivenessProbe("/ping", 8080), ReadinessProbe: newHTTPProbe("/ping", 8080, 3, 3),
	}
	spec := corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack)}
	for i, port := range []corev1.ServicePort{
		newServicePort("web", corev1.ProtocolTCP, 80, 8000), newServicePort("websecure", corev1.ProtocolTCP, 443, 8443),
	} {
		externalPort := []int{ingress.HTTPPort, ingress.HTTPSPort}[i]
		if externalPort >= c.Network.NodePorts.First && externalPort <= c.Network.NodePorts.Last {
			spec.Type, port.NodePort = corev1.ServiceTypeNodePort, int32(externalPort)
		} else {
			container.Ports = append(container.Ports, corev1.ContainerPort{ContainerPort: port.TargetPort.IntVal, HostPort: int32(externalPort)})
		}
		spec.Ports = append(spec.Ports, port)
	}
	return append(
		buildServiceAccount(name,
			newPolicyRule("get list watch", "", "services secrets nodes configmaps"),
			newPolicyRule("list watch", "discovery.k8s.io", "endpointslices"),
			newPolicyRule("get list watch", networkingv1.GroupName, "ingresses ingressclasses"),
			newPolicyRule("update", networkingv1.GroupName, "ingresses/status")),
		&networkingv1.IngressClass{
			TypeMeta:   newTypeMeta("networking.k8s.io/v1", "IngressClass"),
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"}},
			Spec:       networkingv1.IngressClassSpec{Controller: "traefik.io/ingress-controller"},
		},
		newService(name, spec),
		newDaemonSet(name, corev1.PodSpec{ServiceAccountName: name, Containers: []corev1.Container{container}}))
}

// getIngressFileMode makes the controller's manifest private if one of the user's arguments has a credential.
func getIngressFileMode(ingress *cluster.Ingress) fs.FileMode {
	if ingress != nil && slices.ContainsFunc(ingress.Args, func(arg string) bool { return redact.FileContent(arg) != arg }) {
		return 0o600
	}
	return 0o644
}

// buildIngressNginxManifest patches the upstream bare-metal manifest.
func buildIngressNginxManifest(c *cluster.Cluster, r *release.Set) config.RemoteManifest {
	const name = "ingress-nginx-controller"
	ingress := c.Addons.Ingress
	http, https := newServicePort("http", corev1.ProtocolTCP, 80, 80), newServicePort("https", corev1.ProtocolTCP, 443, 443)
	http.NodePort, https.NodePort = int32(ingress.HTTPPort), int32(ingress.HTTPSPort)
	// The null removes the manifest's IPv4-only setting.
	spec := struct {
		corev1.ServiceSpec
		IPFamilies []corev1.IPFamily `json:"ipFamilies"`
	}{ServiceSpec: corev1.ServiceSpec{Ports: []corev1.ServicePort{http, https}, IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack)}}

	m := newRemoteManifest("40-ingress-nginx.yaml", "ingress-nginx", r)
	m.Repository = c.Images.Repository
	m.Images = map[string]string{"controller": r.Image("ingress")}
	namespace := newPrivilegedNamespace("ingress-nginx")
	m.Patches = []config.Patch{
		{Kind: namespace.Kind, Name: namespace.Name, Merge: mustMarshalJSON(namespace)},
		{Kind: "Service", Name: name, Merge: mustMarshalJSON(map[string]any{"spec": spec})},
		{Kind: "Deployment", Name: name, Container: "controller", Args: escapeContainerArgs(ingress.Args)},
	}
	return m
}
