package approver

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/bootstraptoken"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// admitToken completes the approval of a token's request. The API server checked the token only when the
// request was created, so its Secret is read again, bypassing any cache.
func (r *registry) admitToken(ctx context.Context, c *kube.Client, request *kube.CSR, approval decision) (decision, error) {
	username, nodeName := request.Spec.Username, approval.nodeName
	secret, err := c.Secrets(metav1.NamespaceSystem).Get(ctx, bootstraptoken.GetSecretName(username))
	if apierrors.IsNotFound(err) || err == nil && !isValidToken(secret, time.Now()) {
		return newDecision(deny, "%s", bootstraptoken.FormatRevokedReason(username)), nil
	} else if err != nil {
		return decision{}, fmt.Errorf("read the token of %s: %w", username, err)
	}
	role := secret.Labels[config.TokenLabel]
	if previous := r.records[nodeName]; r.registered[nodeName] && previous.Data[roleKey] != role {
		return newDecision(leavePending, "Node %s has role %q, but the token has role %q",
			nodeName, previous.Data[roleKey], role), nil
	}
	return approval, r.records.writeRecord(ctx, c, nodeName, map[string]string{
		credentialKey: tokenCredential, requestKey: request.Name,
		roleKey: role, roleLabelsKey: secret.Annotations[config.TokenRoleLabelsAnnotation],
	})
}

func isValidToken(secret *corev1.Secret, now time.Time) bool {
	if text := string(secret.Data["expiration"]); text != "" {
		if expiration, err := time.Parse(time.RFC3339, text); err != nil || now.After(expiration) {
			return false
		}
	}
	return secret.DeletionTimestamp == nil && string(secret.Data["usage-bootstrap-authentication"]) == "true"
}
