package approver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// Review processes the pending CSRs, and writes the role labels and name records of Nodes. All control-plane machines
// may call it concurrently: a conflicting write is discarded.
func Review(ctx context.Context, c *kube.Client, n *config.Node, requests []*kube.CSR, nodes []*corev1.Node, records Records) error {
	var failures []error
	requests = slices.DeleteFunc(slices.Clone(requests), func(r *kube.CSR) bool { return len(r.Status.Conditions) > 0 })
	if len(requests) > 0 {
		hostRegistry := newRegistry(n, nodes, records)
		for _, request := range requests {
			if err := hostRegistry.processRequest(ctx, c, request); isUnexpectedError(err) {
				failures = append(failures, fmt.Errorf("process the certificate request %s: %w", request.Name, err))
			}
		}
	}
	for _, node := range nodes {
		if err := grantRoleLabels(ctx, c, n, node, records); isUnexpectedError(err) {
			failures = append(failures, fmt.Errorf("label the node %s: %w", node.Name, err))
		}
		if records[node.Name] != nil {
			continue
		}
		if data := inferRecord(node); data != nil {
			if err := records.writeRecord(ctx, c, node.Name, data); isUnexpectedError(err) {
				failures = append(failures, err)
			}
		}
	}
	return errors.Join(failures...)
}

// processRequest applies the policy and then, only before an approval, the checks that need the API.
func (r *registry) processRequest(ctx context.Context, c *kube.Client, request *kube.CSR) (err error) {
	result := r.decideRequest(request.Spec)
	switch result.firstCredential {
	case tokenCredential:
		result, err = r.admitToken(ctx, c, request, result)
	case namedCredential:
		err = r.records.writeRecord(ctx, c, result.nodeName, map[string]string{credentialKey: namedCredential})
	default:
		result, err = r.checkServiceNames(ctx, c, result)
	}
	if err != nil {
		return err
	}
	return writeDecision(ctx, c, request, result)
}

// isUnexpectedError reports whether err is an error other than a lost race with another writer.
func isUnexpectedError(err error) bool {
	return err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err)
}

func writeDecision(ctx context.Context, c *kube.Client, request *kube.CSR, result decision) error {
	if result.outcome == ignore || result.outcome == leavePending && request.Annotations[config.PendingReasonAnnotation] != "" {
		return nil
	}
	request = request.DeepCopy()
	target := request.Name + "/approval"
	condition := certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: config.CSRConditionReason, Message: result.reason,
	}
	switch result.outcome {
	case leavePending:
		metav1.SetMetaDataAnnotation(&request.ObjectMeta, config.PendingReasonAnnotation, result.reason)
		target = request.Name
	case deny:
		condition.Type = certificatesv1.CertificateDenied
		fallthrough
	default:
		request.Status.Conditions = append(request.Status.Conditions, condition)
	}
	_, err := c.CSRs().Update(ctx, target, request)
	if err == nil && result.outcome == deny {
		console.Printf(console.ApprovalDenied, "denied the CSR of %s: %s", request.Spec.Username, result.reason)
	} else if err == nil && result.outcome == leavePending {
		console.Printf(console.ApprovalPending, "the CSR of %s stays pending: %s", request.Spec.Username, result.reason)
	}
	return err
}
