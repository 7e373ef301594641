package units

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/units/addons"
)

const staticPodDir = kubernetesDir + "/manifests"

// addStaticPod adds a static pod for c, with the same flags, paths and account as its systemd unit.
func (b *machineBuilder) addStaticPod(c component) {
	account := b.cluster.ControlPlane.User
	container := corev1.Container{
		Name:  c.name,
		Image: b.release.Image(c.name),
		// The kubelet expands $(NAME) in a command, and unescapes $$ to $.
		Command:   append([]string{c.name}, c.flags.formatArgs(strings.NewReplacer("$", "$$").Replace)...),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(c.cpuRequest)}},
		// A restart only prolongs a slow start, so the startup timeout is an hour.
		StartupProbe:   c.newProbe(c.livenessPath, 2, 1800),
		LivenessProbe:  c.newProbe(c.livenessPath, 10, 8),
		ReadinessProbe: c.newProbe(c.readinessPath, 2, 3),
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(account.UID)), RunAsGroup: new(int64(account.GID)),
			ReadOnlyRootFilesystem: new(true),
			// The upstream API server binary has this file capability, and cannot start without it.
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"NET_BIND_SERVICE"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	volumes := []cluster.Volume{newSamePathVolume(kubernetesDir, true), newSamePathVolume("/etc/ssl/certs", true)}
	for _, dir := range b.getDistribution().trustDirs {
		volumes = append(volumes, newSamePathVolume(dir, true))
	}
	if dir := b.cluster.PKI.Directory; !strings.HasPrefix(dir+"/", kubernetesDir+"/") {
		volumes = append(volumes, newSamePathVolume(dir, true))
	}
	for _, dir := range c.writableDirs {
		volumes = append(volumes, newSamePathVolume(dir, false))
	}
	if c.logFile != "" {
		// The upstream images include go-runner to redirect output to a file.
		container.Command = append([]string{"/go-runner", "--log-file=" + strings.ReplaceAll(c.logFile, "$", "$$"), "--also-stdout=false"},
			container.Command...)
		volumes = append(volumes, newSamePathVolume(c.logFile, false))
	}

	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name: c.name, Namespace: metav1.NamespaceSystem,
			Labels: map[string]string{"component": c.name, "tier": "control-plane"},
		},
		Spec: corev1.PodSpec{HostNetwork: true, PriorityClassName: "system-node-critical", Priority: new(int32(2000001000))},
	}
	for i, v := range append(volumes, c.settings.Volumes...) {
		name := fmt.Sprint("host-", i)
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
			Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: v.HostPath}},
		})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: v.MountPath, ReadOnly: v.ReadOnly})
	}
	pod.Spec.Containers = []corev1.Container{container}
	manifest, err := addons.Marshal(pod)
	b.recordError(err)
	b.addPublicFile(staticPodDir+"/"+c.name+".yaml", manifest)
}

func newSamePathVolume(path string, readOnly bool) cluster.Volume {
	return cluster.Volume{HostPath: path, MountPath: path, ReadOnly: readOnly}
}

// newProbe returns an HTTP probe for path, or a TCP probe if path is empty because the component rejects anonymous requests.
func (c component) newProbe(path string, periodSeconds, failureThreshold int32) *corev1.Probe {
	p := &corev1.Probe{PeriodSeconds: periodSeconds, FailureThreshold: failureThreshold, TimeoutSeconds: 15}
	port := intstr.FromInt(c.healthAddress.Port)
	if path == "" {
		p.TCPSocket = &corev1.TCPSocketAction{Host: c.healthAddress.Host, Port: port}
	} else {
		p.HTTPGet = &corev1.HTTPGetAction{Host: c.healthAddress.Host, Port: port, Path: path, Scheme: corev1.URISchemeHTTPS}
	}
	return p
}
