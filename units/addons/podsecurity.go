package addons

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/cluster"
)

// newPrivilegedNamespace returns a Namespace to which a cluster-wide Pod Security default does not apply.
// The add-ons, the mirror pods and the pods of the etcd and upgrade commands need host namespaces and paths.
func newPrivilegedNamespace(name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   newTypeMeta("v1", "Namespace"),
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{cluster.PodSecurityLabel: "privileged"}},
	}
}
