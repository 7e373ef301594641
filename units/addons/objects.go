package addons

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	rbacVersion = "rbac.authorization.k8s.io/v1"
	appLabel    = "k8s-app"
)

func newTypeMeta(apiVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}
}

// newSystemObjectMeta returns the metadata of an object in kube-system.
func newSystemObjectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem}
}

// newPolicyRule allows verbs on resources. Both are space-separated lists.
func newPolicyRule(verbs, group, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources)}
}

func newClusterRoleBinding(name, role string, subjects ...rbacv1.Subject) object {
	return &rbacv1.ClusterRoleBinding{
		TypeMeta: newTypeMeta(rbacVersion, "ClusterRoleBinding"), ObjectMeta: metav1.ObjectMeta{Name: "kubekiln:" + name},
		RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects: subjects,
	}
}

// buildServiceAccount returns a ServiceAccount in kube-system, with a ClusterRole and a binding that grant it rules.
func buildServiceAccount(name string, rules ...rbacv1.PolicyRule) []object {
	role := "kubekiln:" + name
	return []object{
		&corev1.ServiceAccount{TypeMeta: newTypeMeta("v1", "ServiceAccount"), ObjectMeta: newSystemObjectMeta(name)},
		&rbacv1.ClusterRole{TypeMeta: newTypeMeta(rbacVersion, "ClusterRole"), ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: rules},
		newClusterRoleBinding(name, role, rbacv1.Subject{Kind: "ServiceAccount", Name: name, Namespace: metav1.NamespaceSystem}),
	}
}

func newAppSelector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: app}}
}

func newPodTemplate(app string, pod corev1.PodSpec) corev1.PodTemplateSpec {
	pod.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: newAppSelector(app).MatchLabels}, Spec: pod}
}

func newDeployment(name, app string, pod corev1.PodSpec) *appsv1.Deployment {
	return &appsv1.Deployment{
		TypeMeta: newTypeMeta("apps/v1", "Deployment"), ObjectMeta: newSystemObjectMeta(name),
		Spec: appsv1.DeploymentSpec{Selector: newAppSelector(app), Template: newPodTemplate(app, pod)},
	}
}

func newDaemonSet(name string, pod corev1.PodSpec) object {
	return &appsv1.DaemonSet{
		TypeMeta: newTypeMeta("apps/v1", "DaemonSet"), ObjectMeta: newSystemObjectMeta(name),
		Spec: appsv1.DaemonSetSpec{Selector: newAppSelector(name), Template: newPodTemplate(name, pod)},
	}
}

func newService(name string, spec corev1.ServiceSpec) *corev1.Service {
	spec.Selector = newAppSelector(name).MatchLabels
	s := &corev1.Service{TypeMeta: newTypeMeta("v1", "Service"), ObjectMeta: newSystemObjectMeta(name), Spec: spec}
	s.Labels = spec.Selector
	return s
}

func newServicePort(name string, protocol corev1.Protocol, port, target int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Protocol: protocol, Port: port, TargetPort: intstr.FromInt32(target)}
}

func newResourceRequests(cpu, memory string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory),
	}}
}

func newHTTPProbe(path string, port, periodSeconds, failureThreshold int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}},
		PeriodSeconds: periodSeconds, FailureThreshold: failureThreshold, TimeoutSeconds: 5,
	}
}

// newLivenessProbe starts after five minutes, so that the kubelet does not restart a container that is slow to start.
func newLivenessProbe(path string, port int32) *corev1.Probe {
	probe := newHTTPProbe(path, port, 20, 5)
	probe.InitialDelaySeconds = 300
	return probe
}

func newFieldEnvVar(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}

func newHostPathVolume(name, path string, pathType corev1.HostPathType) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &pathType}}}
}

// newUnprivilegedContext restricts a container to a non-root user and to the given capabilities.
func newUnprivilegedContext(capabilities ...corev1.Capability) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser: new(int64(65532)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: capabilities},
	}
}

// allTaintTolerations lets a pod run on every node.
var allTaintTolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}

// controlPlaneTolerations lets a pod run before any worker has joined.
var controlPlaneTolerations = []corev1.Toleration{
	{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists},
	{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
}

// escapeContainerArgs prevents the kubelet from expanding $(NAME) in args.
func escapeContainerArgs(args []string) []string {
	escaped := make([]string, len(args))
	for i, arg := range args {
		escaped[i] = strings.ReplaceAll(arg, "$", "$$")
	}
	return escaped
}
