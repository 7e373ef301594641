package rollout

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
)

// The Lease's annotations.
const (
	latestAnnotation     = "kubekiln.io/latest-rollout"
	targetAnnotation     = "kubekiln.io/latest-target"
	unfinishedAnnotation = "kubekiln.io/unfinished-rollout"
)

// maxReportedRollout bounds the rollout numbers that are read from nodes, so that a forged one cannot overflow the counter.
const maxReportedRollout = 1_000_000

// history numbers the cluster's rollouts. It is stored on the Lease, which no node can write.
type history struct {
	// latest is the number of the last rollout, and targetDigest identifies the configs and systems that it rolled out.
	latest       int
	targetDigest string
	// unfinished equals latest until that rollout has reached every node, and is 0 afterwards.
	unfinished int
	// hasLegacyAnnotations is set if only the first release has upgraded the cluster. It did not store latest.
	hasLegacyAnnotations bool
}

func readHistory(ctx context.Context, api *kube.Client) (history, error) {
	lease, err := api.Leases(metav1.NamespaceSystem).Get(ctx, lockName)
	if apierrors.IsNotFound(err) {
		return history{}, nil
	}
	if err != nil {
		return history{}, fmt.Errorf("read the upgrade Lease: %w", err)
	}
	return parseHistory(lease.Annotations)
}

func parseHistory(annotations map[string]string) (h history, err error) {
	for key, number := range map[string]*int{latestAnnotation: &h.latest, unfinishedAnnotation: &h.unfinished} {
		if text, ok := annotations[key]; ok {
			if *number, err = strconv.Atoi(text); err != nil {
				return h, fmt.Errorf("read the annotation %s of the Lease %s: %w", key, lockName, err)
			}
		}
	}
	h.targetDigest = annotations[targetAnnotation]
	h.hasLegacyAnnotations = annotations[unfinishedAnnotation] != "" && annotations[latestAnnotation] == ""
	return h, nil
}

func (h *history) setAnnotations(meta *metav1.ObjectMeta) {
	metav1.SetMetaDataAnnotation(meta, latestAnnotation, strconv.Itoa(h.latest))
	metav1.SetMetaDataAnnotation(meta, targetAnnotation, h.targetDigest)
	metav1.SetMetaDataAnnotation(meta, unfinishedAnnotation, strconv.Itoa(h.unfinished))
}

// getRollbackNumber returns the rollout that a rollback undoes. For a rollout of the first release, only the nodes store the number.
func (h *history) getRollbackNumber(nodes []Node) int {
	if h.latest > 0 {
		return h.latest
	}
	var latest int
	for _, n := range nodes {
		latest = max(latest, getReportedRollout(n))
	}
	return latest
}

// getReportedRollout counts a rollout that has only written to a slot, so that a rollback never undoes an earlier one.
func getReportedRollout(n Node) int {
	if n.Status == nil {
		return 0
	}
	number := n.Status.Running.Rollout
	if n.Status.Inactive != nil {
		number = max(number, n.Status.Inactive.Rollout)
	}
	return min(number, maxReportedRollout)
}

// startRollout returns the number under which p runs. A repeated or stopped rollout keeps its number, so that one
// rollback undoes all of it. A new number exceeds those in the nodes' slots.
func (h *history) startRollout(p Plan, states map[string]*nodeState, targetDigest string) int {
	changesNodeAgain := p.hasInPlaceStep(func(s Step) bool { return states[s.Name].Rollout == h.latest })
	if h.latest == 0 || targetDigest != h.targetDigest && (h.unfinished != h.latest || changesNodeAgain) {
		for _, s := range p {
			h.latest = max(h.latest, getReportedRollout(s.Node))
		}
		h.latest++
	}
	h.unfinished, h.targetDigest = h.latest, targetDigest
	return h.latest
}

// computeTargetDigest identifies the config of every target in the cluster file, and the systems in use.
func (r *Rollout) computeTargetDigest() (string, error) {
	digest := sha256.New()
	for _, t := range r.Project.Targets() {
		if t.Node == nil && !cluster.IsWorkerRole(t.Role) {
			continue
		}
		info, err := r.Project.DescribeRelease(t)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(digest, info.Release.Config, r.systemIDs[t.Settings.Arch])
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}
