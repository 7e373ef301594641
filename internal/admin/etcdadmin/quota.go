package etcdadmin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

// restartTimeout bounds the time from a quota request until that member is in the quorum again.
const restartTimeout = 10 * time.Minute

const quotaRetryInterval = 1250 * time.Millisecond

// ApplyQuota restarts the members with a new quota, one at a time, and calls onApplied after each.
// It is idempotent: a member that already has the quota is not restarted.
func (c *Cluster) ApplyQuota(ctx context.Context, quota int64, onApplied func(name string)) error {
	members, err := c.ListMembers(ctx)
	if err != nil {
		return err
	}
	if err := checkQuotaChange(members, quota); err != nil {
		return err
	}
	// Connect to all members before the first restart, so that a missing relay changes nothing.
	var skipped []error
	clients := map[string]etcd.Client{}
	for _, m := range members {
		switch m.State {
		case Absent:
		case Unreachable:
			skipped = append(skipped, fmt.Errorf("member %q (ID %s) keeps its quota; repeat the command once it is reachable: %s", m.Name, m.ID, m.Problem))
		default:
			if clients[m.Name], err = c.connectThroughNodeProxy(ctx, m.Name); err != nil {
				return fmt.Errorf("%s must run this release of kubekiln-node: %w", m.Name, err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(clients)) {
		if err := setMemberQuota(ctx, clients[name], quota); err != nil {
			return fmt.Errorf("set the quota of %s: %w", name, err)
		}
		onApplied(name)
	}
	return errors.Join(skipped...)
}

// checkQuotaChange rejects a change that would stop a cluster that still accepts writes, or leave it full.
func checkQuotaChange(members []Member, quota int64) error {
	isFull := slices.ContainsFunc(members, func(m Member) bool { return etcd.Status{Errors: []string{m.Problem}}.HasNoSpaceAlarm() })
	for _, m := range members {
		if m.State == Unreachable && !isFull {
			return fmt.Errorf("member %q (ID %s) is unreachable, so restarting another could lose the quorum: %s", m.Name, m.ID, m.Problem)
		}
		if etcd.IsNearQuota(m.DBSize, quota) {
			return fmt.Errorf("the database of %s has %d bytes, too many for a quota of %d; raise controlPlane.etcd.args.quota-backend-bytes", m.Name, m.DBSize, quota)
		}
	}
	return nil
}

// setMemberQuota returns once the member is in the quorum with the new quota. It retries, because a
// restart of etcd can interrupt the API server or the VIP that carries the request.
func setMemberQuota(ctx context.Context, client etcd.Client, quota int64) error {
	ctx, cancel := context.WithTimeout(ctx, restartTimeout)
	defer cancel()
	return retry.Policy{Backoff: retry.Constant(quotaRetryInterval)}.Do(ctx, func() error {
		if err := client.SetQuota(ctx, quota); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		_, err := client.ListMembers(ctx)
		return err
	})
}
