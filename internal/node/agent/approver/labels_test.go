package approver

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

func TestGetMissingRoleLabels(t *testing.T) {
	allRoles := []string{"control-plane", "Master", "etcd", "gpu", "edge", "ingress"}
	for description, c := range map[string]struct {
		nodeName, grantedRole string
		record                *corev1.ConfigMap
		expectedRoles         []string
	}{
		"this control plane":            {"cp1", "", nil, allRoles},
		"another control plane":         {"cp3", "", nil, nil},
		"token, a control plane's name": {"cp3", "", newTokenRecord("edge", ""), []string{"edge"}},
		"token, an etcd member's name":  {"etcd1", "", newTokenRecord("edge", ""), []string{"edge"}},
		"token with extra role labels":  {"w1", "", newTokenRecord("edge", "gpu=other,ingress="), []string{"edge", "ingress"}},
		"etcd member":                   {"etcd1", "edge", namedRecord, []string{"etcd"}},
		"named worker at registration":  {"w1", "", namedRecord, []string{"gpu", "edge", "ingress"}},
		"named worker later":            {"w1", "edge", namedRecord, nil},
		"no record":                     {"w1", "", nil, nil},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: c.nodeName, Labels: map[string]string{"zone": "a"}}}
		for _, role := range allRoles {
			node.Labels[config.RoleLabelPrefix+role] = ""
		}
		if c.grantedRole != "" {
			node.Labels[kubeobject.RoleLabelPrefix+c.grantedRole] = ""
		}
		expected := map[string]string{}
		for _, role := range c.expectedRoles {
			expected[kubeobject.RoleLabelPrefix+role] = ""
		}
		if actual := getMissingRoleLabels(node, testConfig, Records{c.nodeName: c.record}); !maps.Equal(actual, expected) {
			t.Errorf("%s: got %v, expected %v", description, actual, expected)
		}
	}
}
