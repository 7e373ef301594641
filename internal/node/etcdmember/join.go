package etcdmember

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// quorum is a client of a member that is part of a quorum, and the member list that it returned.
type quorum struct {
	etcd.Client
	members []etcd.Member
}

func (q *quorum) hasMember(id etcd.ID) bool {
	return slices.ContainsFunc(q.members, func(e etcd.Member) bool { return e.ID == id })
}

// findQuorum returns the first of the peers to prove a quorum. Its error includes the cause for each peer.
func (m *member) findQuorum(ctx context.Context, peers []peer) (*quorum, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	results := slices.Clone(peers)
	quorums := make(chan *quorum, len(peers))
	for i, p := range peers {
		go func() {
			c := m.getEtcdClient(p.Member)
			members, err := c.ListMembers(ctx)
			if results[i].err = err; err == nil {
				quorums <- &quorum{c, members}
			} else {
				quorums <- nil
			}
		}()
	}
	for range peers {
		if q := <-quorums; q != nil {
			return q, nil
		}
	}
	return nil, errors.New("no peer has a quorum" + describeFailures(results))
}

// joinCluster adds a blank member as a learner. It is repeated until etcd has a WAL, because etcd starts
// only if its settings contain the current member list.
func (m *member) joinCluster(ctx context.Context, diskState *bootstrapState, holders []peer) error {
	q, err := m.findQuorum(ctx, holders)
	if err != nil {
		return etcdlog.Errorf(console.EtcdWaitingToJoin, "waiting for a quorum: this disk is blank, and there is data on %s. "+
			"Start the other members. If half or more have lost their data, restore a snapshot with restoreFrom (%w)",
			formatPeerNames(holders), err)
	}
	if err := m.recordMemberList(q.members); err != nil {
		return err
	}
	if !q.hasMember(diskState.ID) {
		m.logStatus(console.EtcdJoining, "joining the running cluster")
		// etcd silently discards a membership change while another one is in progress.
		ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
		defer cancel()
		if err := m.registerAsLearner(ctx, diskState, q); err != nil {
			return err
		}
	}
	s := initialClusterSettings{members: []string{formatMemberEntry(m.self)}}
	for _, e := range q.members {
		if m.isSelf(e) {
			continue
		}
		for _, url := range e.PeerURLs {
			s.members = append(s.members, cmp.Or(e.Name, e.ID.String())+"="+url)
		}
	}
	return m.allowEtcdStart(s)
}

// registerAsLearner replaces this machine's old entry, if it has one, with a learner. The old ID has cast votes and
// acknowledged entries that are missing from this disk, so it must never be reused.
func (m *member) registerAsLearner(ctx context.Context, diskState *bootstrapState, q *quorum) error {
	// A new nonce excludes this disk from any bootstrap decision, because its initial member entry is about to be removed.
	*diskState = *newBootstrapState()
	if err := m.saveBootstrapState(diskState); err != nil {
		return err
	}
	m.publishState(diskState, stateJoining)
	for _, e := range q.members {
		if m.isSelf(e) {
			if err := q.RemoveMember(ctx, e.ID); err != nil {
				return etcdlog.Errorf(console.EtcdMembershipChangeFailed, "waiting to remove this machine's old entry: %w", err)
			}
		} else if slices.Contains(e.PeerURLs, formatPeerURL(m.self)) {
			return etcdlog.Errorf(console.EtcdAddressConflict, "the member %s has this machine's address: remove it with kubekiln etcd remove", e.Name)
		}
	}
	var err error
	if diskState.ID, err = q.AddLearner(ctx, formatPeerURL(m.self)); err != nil {
		return etcdlog.Errorf(console.EtcdMembershipChangeFailed, "waiting to be added as a learner: %w", err)
	}
	return m.saveBootstrapState(diskState)
}

func (m *member) isSelf(e etcd.Member) bool {
	return e.Name == m.self.Name || e.Name == "" && slices.Contains(e.PeerURLs, formatPeerURL(m.self))
}
