package etcdmember

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// bootstrapDecision is the decision to bootstrap a cluster on a specific set of disks.
type bootstrapDecision struct {
	// Token makes the IDs of this cluster and its members differ from those of any other.
	Token string `json:"token"`
	// Members contains NAME=URL for every initial member.
	Members []string `json:"members"`
	// Nonces identifies the disks of the initial members. Any other disk must join.
	Nonces []string `json:"nonces"`
	// Snapshot is the checksum of the snapshot that all initial members restore, if any.
	Snapshot string `json:"snapshot,omitzero"`
	// RestoreID identifies the request for that restore.
	RestoreID string `json:"restoreID,omitzero"`
}

// reconcileBlankMember advances a blank member: it joins a cluster, stores a bootstrap decision in diskState, or returns
// an error that describes what it is waiting for.
func (m *member) reconcileBlankMember(ctx context.Context, diskState *bootstrapState) error {
	// Read the clock first: an announcement that arrives in the discovery period must be recorded below.
	now := time.Now()
	if err := m.recordPeers(m.admissions.Announcers.DrainMembers()); err != nil {
		return err
	}
	rejection := m.checkBootstrapAllowed(now)
	discovering := now.Before(m.discoveryEnd)
	publishEligibility := func() {
		switch {
		case rejection != nil:
			m.publishRejection(diskState, rejection)
		case discovering:
			m.publishState(diskState, stateJoining)
		default:
			m.publishState(diskState, stateBlank)
		}
	}
	published := m.publishedStatus.Load()
	if published == nil || published.State == stateHasData || published.Nonce != diskState.Nonce || rejection != nil {
		publishEligibility()
	}
	peers := m.queryPeers(ctx)
	if len(filterByState(peers, stateHasData)) == 0 {
		publishEligibility()
		switch {
		case rejection != nil:
			return fmt.Errorf("not bootstrapping a new cluster: %w", rejection)
		case discovering:
			return nil
		}
		return m.proposeBootstrap(ctx, diskState, peers)
	}
	// Use only responses received after this member stopped publishing "blank". Otherwise the data holders
	// could be wiped, and this disk be included in a second bootstrap, before it is committed to the first.
	if m.publishedStatus.Load().State != stateJoining {
		m.publishState(diskState, stateJoining)
		peers = m.queryPeers(ctx)
	}
	holders := filterByState(peers, stateHasData)
	for _, p := range holders {
		if decision := p.status.Bootstrap; decision != nil && slices.Contains(decision.Nonces, diskState.Nonce) {
			diskState.Bootstrap = decision
			return m.saveBootstrapState(diskState)
		}
	}
	if len(holders) == 0 {
		return nil
	}
	return m.joinCluster(ctx, diskState, holders)
}

// proposeBootstrap stores a bootstrap decision in diskState if all members are blank. Bootstrap requires every member, so
// letting only the first member decide costs no availability and prevents conflicting decisions.
func (m *member) proposeBootstrap(ctx context.Context, diskState *bootstrapState, peers []peer) error {
	if unreachable := filterByState(peers, stateUnreachable); len(unreachable) > 0 {
		return etcdlog.Errorf(console.EtcdWaitingForPeers,
			"waiting for %s: this disk is blank, and bootstrap requires every member to report a blank disk%s",
			formatPeerNames(unreachable), describeFailures(unreachable))
	}
	for _, p := range peers {
		if p.status.RejectionReason != "" {
			return etcdlog.Errorf(console.EtcdPeerRejected, "waiting for %s, which reports: %q", p.Name, p.status.RejectionReason)
		}
		if p.status.ConfigDigest != m.publishedStatus.Load().ConfigDigest {
			return etcdlog.Errorf(console.EtcdConfigMismatch,
				"waiting for %s, whose config has a different member list or restore request: boot all members from the same build", p.Name)
		}
	}
	if m.self.Name != m.Members[0].Name || len(filterByState(peers, stateJoining)) > 0 {
		return nil
	}
	decision := &bootstrapDecision{
		Token: diskState.Nonce, Members: m.formatMemberEntries(), Nonces: []string{diskState.Nonce}, RestoreID: m.getRestoreID(),
	}
	for _, p := range peers {
		decision.Nonces = append(decision.Nonces, p.status.Nonce)
	}
	if m.RestoreFrom != "" {
		var err error
		if decision.Snapshot, err = m.fetchSnapshot(ctx, ""); err != nil {
			return err
		}
	}
	// Identical responses to a second query prove that all these disks were blank at the same time.
	if !slices.EqualFunc(peers, m.queryPeers(ctx), func(a, b peer) bool { return a.status == b.status }) {
		return nil
	}
	// A data holder may have announced itself during the queries or the download.
	if announcers := m.admissions.Announcers.DrainMembers(); len(announcers) > 0 {
		return m.recordPeers(announcers)
	}
	diskState.Bootstrap = decision
	return m.saveBootstrapState(diskState)
}

// bootstrapCluster allows etcd to start as an initial member, or restores its data for the next reconcile iteration.
func (m *member) bootstrapCluster(ctx context.Context, decision *bootstrapDecision) error {
	if decision.Snapshot != "" {
		return m.restoreSnapshot(ctx, decision)
	}
	m.logStatus(console.EtcdBootstrapping, "every member is blank: bootstrapping the cluster")
	return m.allowEtcdStart(initialClusterSettings{members: decision.Members, token: decision.Token})
}

func (m *member) formatMemberEntries() []string {
	entries := make([]string, len(m.Members))
	for i, p := range m.Members {
		entries[i] = formatMemberEntry(p)
	}
	return entries
}

func filterByState(peers []peer, s memberState) []peer {
	return slices.DeleteFunc(slices.Clone(peers), func(p peer) bool { return p.status.State != s })
}

func formatPeerNames(peers []peer) string {
	list := make([]string, len(peers))
	for i, p := range peers {
		list[i] = fmt.Sprintf("%s (%s)", p.Name, p.Addresses[0])
	}
	return strings.Join(list, ", ")
}
