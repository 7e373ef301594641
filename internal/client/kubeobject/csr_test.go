package kubeobject

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestNewNodeCSRSelectsSignerByHosts(t *testing.T) {
	for expected, hosts := range map[string][]string{
		"kubernetes.io/kube-apiserver-client-kubelet CN=system:node:w1,O=system:nodes [] []": nil,
		"kubernetes.io/kubelet-serving CN=system:node:w1,O=system:nodes [w1] [192.0.2.21]":   {"w1", "192.0.2.21"},
	} {
		request, _, err := NewNodeCSR("w1", hosts...)
		testutil.NoError(t, err)
		block, _ := pem.Decode(request.Spec.Request)
		parsed := testutil.Must(x509.ParseCertificateRequest(block.Bytes))
		if actual := fmt.Sprintf("%s %s %v %v", request.Spec.SignerName, parsed.Subject, parsed.DNSNames, parsed.IPAddresses); actual != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}

func TestDescribeCSRStateReportsLatestStage(t *testing.T) {
	var request kube.CSR
	assertState := func(expected string) {
		t.Helper()
		if actual := DescribeCSRState(&request); !strings.Contains(actual, expected) {
			t.Errorf("got %q, expected it to contain %q", actual, expected)
		}
	}
	assertState("to approve")
	request.Annotations = map[string]string{config.PendingReasonAnnotation: "name conflict"}
	assertState("waiting for a certificate: name conflict")
	request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateDenied, Message: "reserved"}}
	assertState("denied a certificate: reserved")
	request.Status.Conditions[0].Type = certificatesv1.CertificateApproved
	assertState("to sign")
	request.Status.Certificate = []byte("certificate")
	assertState("received")
}
