package bootstraptoken

import (
	"context"
	"fmt"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// A token's ID follows these prefixes in its user name and in its Secret's name.
const (
	UserPrefix   = "system:bootstrap:"
	secretPrefix = "bootstrap-token-"
)

// GetSecretName returns the name of the Secret of the token that authenticates as username.
func GetSecretName(username string) string {
	return secretPrefix + strings.TrimPrefix(username, UserPrefix)
}

// FormatRevokedReason returns the reason for denying a request of username, whose token is no longer valid.
func FormatRevokedReason(username string) string {
	return fmt.Sprintf("the token of %s was revoked or has expired", username)
}

// denyPendingRequests denies the pending certificate requests that were submitted with the token in the Secret secretName.
func denyPendingRequests(ctx context.Context, c *kube.Client, secretName string) error {
	requests, err := c.CSRs().List(ctx)
	if err != nil {
		return fmt.Errorf("list the certificate requests: %w", err)
	}
	username := UserPrefix + strings.TrimPrefix(secretName, secretPrefix)
	denial := certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateDenied, Status: corev1.ConditionTrue,
		Reason: config.CSRConditionReason, Message: FormatRevokedReason(username),
	}
	for _, request := range requests {
		if request.Spec.Username != username || len(request.Status.Conditions) > 0 {
			continue
		}
		request.Status.Conditions = append(request.Status.Conditions, denial)
		if _, err := c.CSRs().Update(ctx, request.Name+"/approval", request); err == nil {
			console.Printf(console.TokenRequestDenied, "denied the certificate request of %s: %s", username, denial.Message)
		} else if !apierrors.IsNotFound(err) {
			return fmt.Errorf("deny the certificate request %s: %w", request.Name, err)
		}
	}
	return nil
}
