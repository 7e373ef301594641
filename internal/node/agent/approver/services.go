package approver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubekiln/kubekiln/internal/client/kube"
)

// apiServicePrefix precedes the cluster's DNS domain in one of the API server's names.
const apiServicePrefix = "kubernetes.default.svc."

// isInClusterDNS reports whether dnsName ends in .svc or .pod, followed by any leading part of the cluster's domain.
func (r *registry) isInClusterDNS(dnsName string) bool {
	parts := strings.Split(dnsName, ".")
	for i := 1; i < len(parts); i++ {
		if parts[i] != "svc" && parts[i] != "pod" {
			continue
		}
		suffix := strings.Join(parts[i+1:], ".")
		if suffix == "" || slices.ContainsFunc(r.clusterDomains, func(domain string) bool { return strings.HasPrefix(domain+".", suffix+".") }) {
			return true
		}
	}
	return false
}

// checkServiceNames completes the approval of a serving request. Pods trust the cluster's CA, and their DNS
// search path resolves short names to Services, so such a name must not be in a kubelet's certificate.
func (r *registry) checkServiceNames(ctx context.Context, c *kube.Client, approval decision) (decision, error) {
	for _, dnsName := range approval.dnsNames {
		// A named node's name is defined in the cluster file.
		if dnsName == approval.nodeName && r.records.IsNamed(dnsName) {
			continue
		}
		if resolves, err := resolvesToService(ctx, c, dnsName); err != nil {
			return decision{}, fmt.Errorf("look up Services for the name %s: %w", dnsName, err)
		} else if resolves {
			return newDecision(deny, "pods may resolve %s to a Service", dnsName), nil
		}
	}
	return approval, nil
}

// resolvesToService matches SERVICE, HOST.SERVICE and HOST.SERVICE.NAMESPACE for an existing Service, and
// SERVICE.NAMESPACE for any Service that could be created in an existing namespace.
func resolvesToService(ctx context.Context, c *kube.Client, dnsName string) (bool, error) {
	var serviceName, namespace string
	switch parts := strings.Split(dnsName, "."); len(parts) {
	case 1:
		serviceName = parts[0]
	case 2:
		serviceName = parts[1]
		if _, err := kube.For[corev1.Namespace](c, "v1", "", "namespaces").Get(ctx, parts[1]); !apierrors.IsNotFound(err) {
			return err == nil, err
		}
	case 3:
		serviceName, namespace = parts[1], parts[2]
	default:
		return false, nil
	}
	services, err := kube.For[corev1.Service](c, "v1", namespace, "services").WithFields("metadata.name=" + serviceName).List(ctx)
	return len(services) > 0, err
}
