// Package readiness watches a cluster's named nodes, from the workstation, until all are Ready.
package readiness

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/pki"
)

const (
	stateReady   = "Ready"
	stateUnknown = "has not reached the API; its console shows what it waits for"
	// minRefreshInterval limits how often the node states are recomputed in a large cluster.
	minRefreshInterval = 100 * time.Millisecond
)

// Wait reports each state change of the nodes in named until all are Ready. If ctx is done first, the error lists the
// nodes that are not Ready, or the API error.
func Wait(ctx context.Context, c *kube.Client, named []cluster.Node, report *progress.Reporter) error {
	defer report.FinishStep()
	nodeCache, requestCache := c.Nodes().StartWatch(ctx), c.CSRs().StartWatch(ctx)
	report.StartStep("Waiting for the API at %s", c.Server())
	var reported map[string]string
	for {
		nodes, nodesChanged, err := nodeCache.Snapshot()
		requests, requestsChanged, _ := requestCache.Snapshot()
		var missing strings.Builder
		if err != nil {
			fmt.Fprintf(&missing, "\n  %s", describeAPIError(err))
		} else {
			if reported == nil {
				report.StartStep("Waiting for the nodes")
			}
			current := computeNodeStates(nodes, requests)
			for _, n := range named {
				state := strings.Map(replaceControlRune, current[n.Name])
				if current[n.Name] != reported[n.Name] && state != "" {
					report.Printf("%s: %s", n.Name, state)
				}
				if state != stateReady {
					fmt.Fprintf(&missing, "\n  %s: %s", n.Name, cmp.Or(state, stateUnknown))
				}
			}
			reported = current
		}
		if missing.Len() == 0 {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%w:%s", context.Cause(ctx), &missing)
		}
		retry.Sleep(ctx, minRefreshInterval)
		select {
		case <-nodesChanged:
		case <-requestsChanged:
		case <-ctx.Done():
		}
	}
}

func describeAPIError(err error) string {
	hint := "the API does not respond; each control plane's console shows what it waits for"
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		hint = "the API's certificate is not this cluster's, or a clock is wrong"
	} else if apierrors.IsUnauthorized(err) {
		hint = "the API rejects the admin's certificate; if it has expired, run kubekiln certs renew"
	} else if apierrors.IsForbidden(err) {
		hint = "the API responds, but no control plane has applied the bootstrap objects"
	}
	return hint + "\n    " + strings.ReplaceAll(err.Error(), "\n", "\n    ")
}

// computeNodeStates returns, by name, the join state of each node that has a Node or a certificate signing request.
func computeNodeStates(nodes []*corev1.Node, requests []*kube.CSR) map[string]string {
	latest := map[string]*kube.CSR{}
	for _, request := range requests {
		name, named := strings.CutPrefix(request.Spec.Username, pki.JoinUserPrefix)
		if old := latest[name]; named && (old == nil || old.CreationTimestamp.Before(&request.CreationTimestamp)) {
			latest[name] = request
		}
	}
	states := map[string]string{}
	for name, request := range latest {
		states[name] = kubeobject.DescribeCSRState(request)
	}
	for _, node := range nodes {
		states[node.Name] = stateReady
		if ok, reason := kubeobject.IsNodeReady(node); !ok {
			states[node.Name] = "registered, not Ready: " + reason
		}
	}
	return states
}

// replaceControlRune replaces a control character with a space, so that text from a node cannot inject terminal escape sequences.
func replaceControlRune(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}
