package kubeobject

import (
	"crypto/x509/pkix"
	"fmt"
	"net"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// A kubelet is the user NodeUserPrefix + its node's name, in NodeGroup.
const (
	NodeUserPrefix = "system:node:"
	NodeGroup      = "system:nodes"
)

// NewNodeCSR generates a key and a kubelet's CSR for it. The CSR requests a serving certificate for hosts or, if hosts is
// empty, the node's client certificate.
func NewNodeCSR(node string, hosts ...string) (request *kube.CSR, keyPEM []byte, err error) {
	spec := certificatesv1.CertificateSigningRequestSpec{
		SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
		Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
	}
	var names []string
	var ips []net.IP
	for _, host := range hosts {
		spec.SignerName, spec.Usages[1] = certificatesv1.KubeletServingSignerName, certificatesv1.UsageServerAuth
		if ip := net.ParseIP(host); ip != nil {
			ips = append(ips, ip)
		} else {
			names = append(names, host)
		}
	}
	var key any
	if keyPEM, err = keyutil.MakeEllipticPrivateKeyPEM(); err == nil {
		key, err = keyutil.ParsePrivateKeyPEM(keyPEM)
	}
	if err == nil {
		spec.Request, err = cert.MakeCSR(key, &pkix.Name{CommonName: NodeUserPrefix + node, Organization: []string{NodeGroup}}, names, ips)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("create a certificate request for %s: %w", node, err)
	}
	return &kube.CSR{ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"}, Spec: spec}, keyPEM, nil
}

// DescribeCSRState describes the state of a node's CSR, as a phrase that follows the node's name.
func DescribeCSRState(request *kube.CSR) string {
	if len(request.Status.Certificate) > 0 {
		return "received its certificate"
	}
	for _, condition := range request.Status.Conditions {
		if condition.Type != certificatesv1.CertificateApproved {
			return "was denied a certificate: " + condition.Message
		}
	}
	if len(request.Status.Conditions) > 0 {
		return "is waiting for kube-controller-manager to sign its certificate"
	}
	if reason := request.Annotations[config.PendingReasonAnnotation]; reason != "" {
		return "is waiting for a certificate: " + reason
	}
	return "is waiting for a control plane to approve its certificate"
}
