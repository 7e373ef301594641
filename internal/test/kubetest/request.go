package kubetest

import (
	"context"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

// The outcomes of a Request.
const (
	Issued  = "issued"
	Denied  = "denied"
	Pending = "pending"
)

// Request is a certificate request such as a kubelet sends.
type Request struct {
	// Pair is complete once the outcome is Issued.
	Pair pki.KeyPair

	t      testing.TB
	client *kube.Client
	name   string
}

// SubmitCSR requests a node's serving certificate for hosts or, if hosts is empty, its client certificate.
func SubmitCSR(t testing.TB, client *kube.Client, node string, hosts ...string) *Request {
	t.Helper()
	request, keyPEM, err := kubeobject.NewNodeCSR(node, hosts...)
	testutil.NoError(t, err)
	created, err := client.CSRs().Create(t.Context(), request)
	testutil.NoError(t, err)
	return &Request{Pair: pki.KeyPair{Key: keyPEM}, t: t, client: client, name: created.Name}
}

// ReadAs makes WaitForOutcome read the request with another client, for when the requester's credential is revoked.
func (r *Request) ReadAs(client *kube.Client) *Request {
	r.client = client
	return r
}

// WaitForOutcome waits until the request is Issued, Denied or Pending.
func (r *Request) WaitForOutcome() (outcome string) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	defer cancel()
	watchCache := r.client.CSRs().WithFields("metadata.name=" + r.name).StartWatch(ctx)
	testutil.NoError(r.t, watchCache.WaitUntil(ctx, func(requests []*certificatesv1.CertificateSigningRequest) bool {
		for _, csr := range requests {
			switch conditions := csr.Status.Conditions; {
			case len(csr.Status.Certificate) > 0:
				outcome, r.Pair.Cert = Issued, csr.Status.Certificate
			case len(conditions) > 0 && conditions[0].Type == certificatesv1.CertificateDenied:
				outcome = Denied
			case len(conditions) == 0 && csr.Annotations[config.PendingReasonAnnotation] != "":
				outcome = Pending
			}
		}
		return outcome != ""
	}))
	return outcome
}
