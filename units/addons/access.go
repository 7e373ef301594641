package addons

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/pki"
)

// buildAccessBindings binds kubekiln's users and groups. It omits the roles that make the controller manager approve
// certificate requests, because they would let a token holder impersonate any node.
func buildAccessBindings() []object {
	newSubject := func(kind, name string) rbacv1.Subject {
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
	}
	return []object{
		newClusterRoleBinding("cluster-admins", "cluster-admin", newSubject("Group", pki.AdminGroup)),
		newClusterRoleBinding("node-bootstrappers", "system:node-bootstrapper",
			newSubject("Group", pki.TokenGroup), newSubject("Group", pki.JoinGroup)),
		newClusterRoleBinding("node-proxiers", "system:node-proxier", newSubject("Group", "system:nodes")),
		newClusterRoleBinding("kubelet-api", "system:kubelet-api-admin", newSubject("User", pki.KubeletAPIUser)),
	}
}

// buildTokenSecrets returns the bootstrap token Secret of each worker role.
func buildTokenSecrets(c *cluster.Cluster, s *pki.Secrets) []object {
	var secrets []object
	for _, role := range slices.Sorted(maps.Keys(c.Roles)) {
		if cluster.IsWorkerRole(role) {
			secrets = append(secrets, NewTokenSecret(c, role, s.Token(role)))
		}
	}
	return secrets
}

// NewTokenSecret returns the Secret that makes the API server accept a role's token.
func NewTokenSecret(c *cluster.Cluster, role string, token pki.Token) *corev1.Secret {
	secret := &corev1.Secret{
		TypeMeta: newTypeMeta("v1", "Secret"), ObjectMeta: newSystemObjectMeta("bootstrap-token-" + token.ID),
		Type: corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id":          token.ID,
			"token-secret":      token.Secret,
			"auth-extra-groups": strings.Join(append([]string{pki.TokenGroup}, c.BootstrapToken.Groups...), ","),
		},
	}
	secret.Labels = map[string]string{config.TokenLabel: role}
	roleLabels := labels.Set{}
	for key, value := range c.Roles[role].Labels {
		if name, isRole := strings.CutPrefix(key, "node-role.kubernetes.io/"); isRole {
			roleLabels[name] = value
		}
	}
	if len(roleLabels) > 0 {
		secret.Annotations = map[string]string{config.TokenRoleLabelsAnnotation: roleLabels.String()}
	}
	for _, usage := range c.BootstrapToken.Usages {
		secret.StringData["usage-bootstrap-"+usage] = "true"
	}
	if !token.Expires.IsZero() {
		secret.StringData["expiration"] = token.Expires.UTC().Format(time.RFC3339)
	}
	return secret
}
