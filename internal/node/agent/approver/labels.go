package approver

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// getRoleLabels returns the Node's labels that start with prefix, keyed by role.
func getRoleLabels(node *corev1.Node, prefix string) map[string]string {
	roles := map[string]string{}
	for key, value := range node.Labels {
		if role, found := strings.CutPrefix(key, prefix); found {
			roles[role] = value
		}
	}
	return roles
}

func grantRoleLabels(ctx context.Context, c *kube.Client, n *config.Node, node *corev1.Node, records Records) error {
	missing := getMissingRoleLabels(node, n, records)
	if len(missing) == 0 {
		return nil
	}
	node, err := c.Nodes().Merge(ctx, node.Name, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: missing, UID: node.UID}})
	if err != nil {
		return err
	}
	for role := range getRoleLabels(node, config.RoleLabelPrefix) {
		if !kubeobject.HasRole(node, role) {
			console.Printf(console.RoleLabelDenied, "the credential of node %s does not grant the label %s%s",
				node.Name, kubeobject.RoleLabelPrefix, role)
		}
	}
	return nil
}

// getMissingRoleLabels returns the role labels that node requests, is allowed to have, and does not have yet. n is this
// machine's node config.
func getMissingRoleLabels(node *corev1.Node, n *config.Node, records Records) map[string]string {
	granted, missing := getRoleLabels(node, kubeobject.RoleLabelPrefix), map[string]string{}
	for role, value := range getRoleLabels(node, config.RoleLabelPrefix) {
		if current, present := granted[role]; present && current == value {
			continue
		}
		var allowed bool
		switch lowerRole := strings.ToLower(role); {
		case node.Name == n.Name:
			allowed = true
		case lowerRole == cluster.RoleControlPlane || lowerRole == "master":
			// Each control plane labels itself: a token may have registered the name before it was listed.
		case lowerRole == cluster.RoleEtcd:
			allowed = records.IsNamed(node.Name) && slices.ContainsFunc(n.ControlPlane.Members, func(m config.Member) bool {
				return m.Name == node.Name && m.Role == cluster.RoleEtcd
			})
		case len(granted) == 0:
			// A kubelet sets its labels when it registers, so a later request is not the kubelet's.
			allowed = records.grantsRole(node.Name, role, value)
		}
		if allowed {
			missing[kubeobject.RoleLabelPrefix+role] = value
		}
	}
	return missing
}

// grantsRole limits a token's node to the labels of that token's role. The control plane does not know a
// named worker's role.
func (r Records) grantsRole(nodeName, role, value string) bool {
	record := r[nodeName]
	if record == nil || r.IsNamed(nodeName) {
		return record != nil
	}
	if role == record.Data[roleKey] {
		return true
	}
	extraLabels, err := labels.ConvertSelectorToLabelsMap(record.Data[roleLabelsKey])
	return err == nil && extraLabels.Has(role) && extraLabels[role] == value
}
