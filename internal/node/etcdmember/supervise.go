package etcdmember

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// reconcileMember reconciles a member that has data, and reports whether etcd was a serving voter when it last responded.
func (m *member) reconcileMember(ctx context.Context, diskState *bootstrapState) (isVoter bool, err error) {
	statusCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	status, err := m.getEtcdClient(m.self).GetStatus(statusCtx)
	if m.isVoterTimeout(err) {
		// Faster polling would only add load, so the member keeps a voter's interval even if the timeouts persist.
		if m.timeoutCount++; m.timeoutCount <= maxIgnoredTimeouts {
			return true, nil
		}
		return true, m.diagnoseOutage(ctx, diskState, etcdlog.DescribeError(err))
	}
	if err != nil {
		return false, m.diagnoseOutage(ctx, diskState, etcdlog.DescribeError(err))
	}
	if !diskState.Served || diskState.ClusterID == 0 {
		diskState.ID, diskState.Served = status.Header.MemberID, true
		diskState.ClusterID, err = getClusterID(ctx, m.getEtcdClient(m.self))
		if err := errors.Join(err, m.saveBootstrapState(diskState)); err != nil {
			return false, err
		}
	}
	if status.Leader == 0 {
		return false, m.diagnoseOutage(ctx, diskState, "no leader")
	}
	m.removed.Store(false)
	if status.IsLearner {
		if err := m.promoteLearner(ctx, diskState.ID); err != nil {
			return false, etcdlog.Errorf(console.EtcdCatchingUp, "catching up as a learner: %w", err)
		}
		return false, nil
	}
	members, syncErr := m.listLocalMembers(ctx)
	if !m.isVoterTimeout(syncErr) {
		m.timeoutCount = 0
	} else if m.timeoutCount++; m.timeoutCount <= maxIgnoredTimeouts {
		return true, nil
	}
	if syncErr == nil {
		syncErr = m.syncMemberList(ctx, status.Header.MemberID, members)
	} else {
		syncErr = fmt.Errorf("list the members: %s", etcdlog.DescribeError(syncErr))
	}
	if err := m.enforceFence(ctx); err != nil {
		return false, err
	}
	if syncErr != nil {
		return true, etcdlog.Errorf(console.EtcdSyncFailed, "serving as a voting member, with an error: %w", syncErr)
	}
	m.logStatus(console.EtcdServing, "serving as a voting member")
	return true, nil
}

// isVoterTimeout reports whether err is a timeout of an etcd that was a serving voter when it last responded. On a slow
// machine that does not indicate an outage.
func (m *member) isVoterTimeout(err error) bool {
	return m.wasVoter && errors.Is(err, context.DeadlineExceeded)
}

func (m *member) listLocalMembers(ctx context.Context) ([]etcd.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return m.getEtcdClient(m.self).ListMembers(ctx)
}

func getClusterID(ctx context.Context, c etcd.Client) (etcd.ID, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := etcd.Call[struct {
		Header struct {
			ClusterID etcd.ID `json:"cluster_id"`
		} `json:"header"`
	}](ctx, c, "maintenance/status", struct{}{})
	return response.Header.ClusterID, err
}

// promoteLearner requests this member's promotion. etcd rejects the request until the learner has caught up.
func (m *member) promoteLearner(ctx context.Context, id etcd.ID) error {
	q, err := m.findQuorum(ctx, filterByState(m.queryPeers(ctx), stateHasData))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	if err := q.PromoteLearner(ctx, id); err != nil {
		return fmt.Errorf("request promotion: %s", etcdlog.DescribeError(err))
	}
	return nil
}

// syncMemberList updates the history and the firewall from the local voter's member list.
func (m *member) syncMemberList(ctx context.Context, id etcd.ID, members []etcd.Member) error {
	announcers := m.admissions.Announcers.DrainMembers()
	historyErr := m.recordMemberList(members)
	nonMembers := slices.DeleteFunc(announcers, func(p config.Member) bool { return slices.ContainsFunc(m.history.Members, p.HasSameIdentity) })
	return errors.Join(historyErr, m.detectSecondCluster(ctx, id, nonMembers), m.admissions.RevokeExpired(ctx, members, time.Now()))
}

// diagnoseOutage returns the reason that etcd is not serving; symptom is what the local etcd reported. A removed
// member does not rejoin and keeps its data, because only an explicit command on the workstation removes members.
func (m *member) diagnoseOutage(ctx context.Context, diskState *bootstrapState, symptom string) error {
	if err := m.recordPeers(m.admissions.Announcers.DrainMembers()); err != nil {
		return err
	}
	peers := m.queryPeers(ctx)
	holders := filterByState(peers, stateHasData)
	q, err := m.findQuorum(ctx, holders)
	if err == nil {
		clusterID, err := getClusterID(ctx, q.Client)
		if err != nil {
			return err
		}
		if diskState.ClusterID != 0 && clusterID != diskState.ClusterID {
			return etcdlog.Errorf(console.EtcdClusterMismatch, "%s serves cluster %s, but this disk has data of cluster %s. "+
				"If you restored that cluster and have verified its data, re-image this machine to join it. "+
				"Otherwise keep this disk and start the other members", q.URL, clusterID, diskState.ClusterID)
		}
		// The flag keeps its value without a quorum, since the peers' firewalls stop admitting a removed member.
		m.removed.Store(!q.hasMember(diskState.ID) && (diskState.ID != 0 || !slices.ContainsFunc(q.members, m.isSelf)))
	}
	switch {
	case m.removed.Load():
		return etcdlog.Errorf(console.EtcdRemoved, "this member was removed from the cluster, and its data remains in %s. "+
			"To rejoin, verify that the cluster has a quorum and the expected data, and then re-image this machine", m.DataDir)
	case err != nil && 2*(len(holders)+1) <= len(peers)+1:
		peersWithoutData := slices.DeleteFunc(peers, func(p peer) bool { return p.status.State == stateHasData })
		return etcdlog.Errorf(console.EtcdWaitingForQuorum, "waiting for a quorum: this disk has data; unreachable or blank members: %s%s",
			formatPeerNames(peersWithoutData), describeFailures(peersWithoutData))
	default:
		return etcdlog.Errorf(console.EtcdNotServing, "not serving: %s", symptom)
	}
}
