package release

import (
	"cmp"
	"path"
	"strings"

	"github.com/kubekiln/kubekiln/internal/lib/imageref"
)

// getDefaultImages returns the reference of each component's image.
func (r *Set) getDefaultImages() map[string]string {
	const registry = "registry.k8s.io/"
	v := r.Versions
	images := map[string]string{
		"pause":                   registry + "pause:" + v.Pause,
		"coredns":                 registry + "coredns/coredns:v" + v.CoreDNS,
		"kube-network-policies":   registry + "networking/kube-network-policies:v" + networkPoliciesVersion,
		"kube-apiserver":          registry + "kube-apiserver:v" + v.Kubernetes,
		"kube-controller-manager": registry + "kube-controller-manager:v" + v.Kubernetes,
		"kube-scheduler":          registry + "kube-scheduler:v" + v.Kubernetes,
		"nodeLocalDNS":            registry + "dns/k8s-dns-node-cache:" + nodeLocalDNSVersion,
		"dnsAutoscaler":           registry + "cpa/cluster-proportional-autoscaler:" + dnsAutoscalerVersion,
		"ingress":                 "docker.io/library/traefik:v" + traefikVersion,
	}
	if ingress := r.cluster.Addons.Ingress; ingress != nil && ingress.Controller == "nginx" {
		images["ingress"] = registry + "ingress-nginx/controller:v" + ingressNginxVersion
	}
	return images
}

func (r *Set) resolveImages() map[string]string {
	images := r.getDefaultImages()
	for component, defaultReference := range images {
		images[component] = r.resolveImage(component, defaultReference, r.cluster.Images.Repository)
	}
	return images
}

func (r *Set) resolveImage(component, defaultReference, repository string) string {
	publisher, name := path.Split(defaultReference)
	_, tag, _ := strings.Cut(name, ":")
	name = cmp.Or(r.cluster.Images.Names[component], name)
	if !strings.ContainsAny(path.Base(name), ":@") {
		name += ":" + tag
	}
	if imageref.HasRegistry(name) {
		return name
	}
	return path.Join(cmp.Or(repository, publisher), name)
}

// Image returns the full reference of a component's image, with its digest if the lock file has it.
// The components are pause, coredns, kube-network-policies, kube-apiserver, kube-controller-manager,
// kube-scheduler, nodeLocalDNS, dnsAutoscaler and ingress.
func (r *Set) Image(component string) string {
	if r.recorder != nil {
		r.recorder.addImage(r.describeImage(component))
	}
	return r.PinReference(r.images[component])
}

func (r *Set) describeImage(component string) Image {
	image := Image{Component: component, Reference: r.images[component]}
	if r.cluster.Images.Repository != "" {
		image.Origin = r.resolveImage(component, r.getDefaultImages()[component], "")
	}
	return image
}

// PinReference adds to an image reference the digest that the lock file has for it.
func (r *Set) PinReference(reference string) string {
	if digest := r.pins.Images[reference]; digest != "" {
		return reference + "@" + digest
	}
	return reference
}
