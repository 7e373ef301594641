package addons

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kubekiln/kubekiln/internal/client/apply"
	"github.com/kubekiln/kubekiln/internal/client/kube"
)

const parallelRequests = 8

// manifest is one file and its objects that are not applied yet.
type manifest struct {
	name    string
	pending []*kube.Object
}

// getApplyPhase orders a file's objects: namespaces and CRDs, then the objects that pods reference, then workloads, and last
// the webhooks and APIServices that route API requests to those workloads.
func getApplyPhase(object *kube.Object) int {
	switch object.GetKind() {
	case "Namespace", "CustomResourceDefinition":
		return 0
	case "Pod", "ReplicaSet", "Deployment", "DaemonSet", "StatefulSet", "Job", "CronJob":
		return 2
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService":
		return lastPhase
	}
	return 1
}

const lastPhase = 3

// applyPending attempts every pending object once, and leaves the failed ones pending. It sets overloaded when a request
// times out, and then sends requests serially, because concurrent requests to a slow server would all time out.
func (m *manifest) applyPending(ctx context.Context, c *kube.Client, overloaded *atomic.Bool) []error {
	results := make([]error, len(m.pending))
	for phase := 0; phase <= lastPhase; phase++ {
		var requests sync.WaitGroup
		semaphore := make(chan struct{}, parallelRequests)
		for i, object := range m.pending {
			if getApplyPhase(object) != phase {
				continue
			}
			semaphore <- struct{}{}
			if overloaded.Load() {
				requests.Wait()
			}
			requests.Go(func() {
				if results[i] = apply.Object(ctx, c, object); apply.IsOverload(results[i]) {
					overloaded.Store(true)
				}
				<-semaphore
			})
		}
		requests.Wait()
	}
	var failed []*kube.Object
	var failures []error
	for i, err := range results {
		if err != nil {
			failed = append(failed, m.pending[i])
			failures = append(failures, fmt.Errorf("%s: %w", m.name, err))
		}
	}
	m.pending = failed
	return failures
}

// owners maps each object to the last file that defines it. Only that file applies it; otherwise every boot would
// alternate between the two versions.
type owners map[string]string

func (o owners) addManifest(m *manifest) {
	for _, object := range m.pending {
		o[getObjectKey(object)] = max(o[getObjectKey(object)], m.name)
	}
}

func (o owners) removeOverridden(m *manifest) {
	m.pending = slices.DeleteFunc(m.pending, func(object *kube.Object) bool { return o[getObjectKey(object)] != m.name })
}

func getObjectKey(object *kube.Object) string {
	kind := object.GroupVersionKind().GroupKind().String()
	return strings.Join([]string{kind, object.GetNamespace(), object.GetName()}, "/")
}
