// Package approver decides on kubelets' certificate requests and role labels. It replaces the
// default approver, which would let a token holder impersonate any node.
package approver

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/bootstraptoken"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/pki"
)

type outcome int

const (
	// ignore leaves a request that is not a kubelet's to an operator or another approver.
	ignore outcome = iota
	// leavePending postpones the decision, because the conflict may be temporary.
	leavePending
	deny
	approve
)

type decision struct {
	outcome outcome
	reason  string

	// The remaining fields are set only in an approval, for the checks that need the API.
	nodeName string
	// firstCredential is namedCredential or tokenCredential when a node joins.
	firstCredential string
	// dnsNames are those of a serving certificate.
	dnsNames []string
}

func newDecision(o outcome, format string, args ...any) decision {
	return decision{outcome: o, reason: fmt.Sprintf(format, args...)}
}

// decideRequest applies the policy to one request.
func (r *registry) decideRequest(spec certificatesv1.CertificateSigningRequestSpec) decision {
	serving := spec.SignerName == certificatesv1.KubeletServingSignerName
	isInGroup := func(group string) bool { return slices.Contains(spec.Groups, group) }
	fromToken := isInGroup(pki.TokenGroup) && strings.HasPrefix(spec.Username, bootstraptoken.UserPrefix)
	if !serving && spec.SignerName != certificatesv1.KubeAPIServerClientKubeletSignerName ||
		!isInGroup(kubeobject.NodeGroup) && !isInGroup(pki.JoinGroup) && !fromToken {
		return decision{}
	}
	request, name, err := parseKubeletCSR(spec, serving)
	if err != nil {
		return newDecision(deny, "%v", err)
	}
	if r.roles[name] == cluster.RoleControlPlane || r.isReserved(name) {
		return newDecision(deny, "node name %s is reserved for the control plane", name)
	}
	isSameNode := isInGroup(kubeobject.NodeGroup) && spec.Username == kubeobject.NodeUserPrefix+name
	switch {
	case isSameNode && serving:
		return r.decideServing(name, request)
	case isSameNode:
		return newDecision(approve, "node %s renews its client certificate", name)
	case serving:
		return newDecision(deny, "user %s may not request a serving certificate for node %s", spec.Username, name)
	case isInGroup(pki.JoinGroup) && spec.Username == pki.JoinUserPrefix+name:
		return r.decideJoin(spec.Username, name, namedCredential)
	case !fromToken:
		return newDecision(deny, "user %s may not request a client certificate for node %s", spec.Username, name)
	case r.roles[name] != "":
		return newDecision(deny, "node name %s is reserved for an etcd member, which cannot join with a token", name)
	case r.records.IsNamed(name):
		return newDecision(deny, "node name %s is reserved for a named node; "+
			"to release it, delete the Node and then the ConfigMap kube-system/%s%[1]s", name, recordPrefix)
	case r.isInClusterDNS(name):
		return newDecision(deny, "%s is in the cluster's DNS domain", name)
	case len(name) > content.LabelValueMaxLength:
		return newDecision(deny, "node name %s is longer than %d characters", name, content.LabelValueMaxLength)
	}
	return r.decideJoin(spec.Username, name, tokenCredential)
}

func (r *registry) decideJoin(username, name, credential string) decision {
	if slices.Contains(r.liveClaimants[name], name) {
		return newDecision(leavePending, "node name %s is in use by a live node", name)
	}
	if credential == tokenCredential && r.registered[name] && r.records[name] == nil {
		return newDecision(leavePending, "Node %s has no name record and may be a named node; delete the Node to release the name", name)
	}
	approval := newDecision(approve, "user %s joins as node %s", username, name)
	approval.nodeName, approval.firstCredential = name, credential
	return approval
}

func (r *registry) decideServing(name string, request *x509.CertificateRequest) decision {
	hosts := slices.Clone(request.DNSNames)
	shortName, _, _ := strings.Cut(name, ".")
	for _, dnsName := range request.DNSNames {
		// A cloud provider adds the machine's name in the cloud's own domains.
		if label, _, _ := strings.Cut(dnsName, "."); !isValidName(dnsName) || label != shortName && !slices.Contains(r.cloudHosts[name], dnsName) {
			return newDecision(deny, "DNS name %q does not match node %s", dnsName, name)
		}
		if r.isInClusterDNS(dnsName) {
			return newDecision(deny, "%s is in the cluster's DNS domain", dnsName)
		}
		if dnsName != name && r.records.IsNamed(dnsName) {
			return newDecision(deny, "DNS name %s is reserved for a named node", dnsName)
		}
	}
	for _, raw := range request.IPAddresses {
		ip, _ := netip.AddrFromSlice(raw)
		ip = ip.Unmap()
		if !isInRanges(r.nodeRanges, ip) && !slices.Contains(r.cloudHosts[name], ip.String()) {
			return newDecision(deny, "IP address %s is outside network.nodes", ip)
		}
		hosts = append(hosts, ip.String())
	}
	for _, host := range hosts {
		if member := r.members[host]; r.isReserved(host) || member != "" && member != name {
			return newDecision(deny, "host %s is reserved for the control plane", host)
		}
	}
	for _, host := range hosts {
		// Another Node's status cannot contest the name in the requester's client certificate.
		if host == name && net.ParseIP(host) == nil {
			continue
		}
		for _, claimant := range r.liveClaimants[host] {
			if claimant != name {
				return newDecision(leavePending, "host %s is in use by live node %s", host, claimant)
			}
		}
		if claimant := r.namedClaimants[host]; claimant != "" && !r.records.IsNamed(name) {
			return newDecision(leavePending, "host %s is in use by named node %s", host, claimant)
		}
	}
	approval := newDecision(approve, "the requested DNS names and IP addresses match node %s", name)
	approval.nodeName, approval.dnsNames = name, request.DNSNames
	return approval
}

// parseKubeletCSR accepts only a CSR of the form that a kubelet sends, and returns it with the node's name.
func parseKubeletCSR(spec certificatesv1.CertificateSigningRequestSpec, serving bool) (*x509.CertificateRequest, string, error) {
	block, _ := pem.Decode(spec.Request)
	if block == nil {
		return nil, "", errors.New("the request is not PEM-encoded")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, "", fmt.Errorf("parse the request: %w", err)
	}
	name, isNode := strings.CutPrefix(request.Subject.CommonName, kubeobject.NodeUserPrefix)
	if !isNode || !isValidName(name) || !slices.Equal(request.Subject.Organization, []string{kubeobject.NodeGroup}) {
		return nil, "", fmt.Errorf("subject %q is not a node identity", request.Subject)
	}
	hasHosts := len(request.DNSNames)+len(request.IPAddresses) > 0
	if hasHosts != serving || len(request.EmailAddresses)+len(request.URIs) > 0 {
		return nil, "", errors.New("the subject alternative names are invalid for a kubelet certificate")
	}
	purpose := certificatesv1.UsageClientAuth
	if serving {
		purpose = certificatesv1.UsageServerAuth
	}
	for _, usage := range spec.Usages {
		if usage != purpose && usage != certificatesv1.UsageDigitalSignature && usage != certificatesv1.UsageKeyEncipherment {
			return nil, "", fmt.Errorf("key usage %q is invalid for a kubelet certificate", usage)
		}
	}
	return request, name, nil
}

// isValidName accepts only the canonical form of a name: no upper case, trailing dot or wildcard.
func isValidName(name string) bool { return len(content.IsDNS1123Subdomain(name)) == 0 }
