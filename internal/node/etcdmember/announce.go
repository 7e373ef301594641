package etcdmember

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/admission"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/pki"
)

// discoveryPeriod is how long a blank member listens for announcements before it may bootstrap.
// It exceeds the longest delay between two announcements: their dial timeout plus their interval.
const discoveryPeriod = 2 * time.Second

// getAnnouncement returns this member's announcement and its targets. A removed member announces
// nothing, so that its admissions expire.
func (m *member) getAnnouncement() (admission.Announcement, []config.Member) {
	published, targets := m.publishedStatus.Load(), m.announceTargets.Load()
	switch {
	case published == nil || targets == nil:
		return admission.Announcement{}, nil
	case published.State != stateHasData:
		return admission.Announcement{}, *targets
	case m.removed.Load():
		return admission.Announcement{}, nil
	}
	return admission.Announcement{DataHolder: &m.self}, *targets
}

// RunAdmissionRenewal renews, on every etcd member, the firewall admission of a control plane node that runs no
// member itself, until ctx is canceled.
func RunAdmissionRenewal(ctx context.Context, n *config.Node) error {
	if n.ControlPlane == nil || n.Credentials == nil {
		return errors.New("the node config has no control plane section or no credentials")
	}
	tlsConfig, err := loadMutualTLSConfig(n.Credentials.Directory, pki.APIServerEtcdClient)
	if err != nil {
		return fmt.Errorf("load the TLS config for etcd announcements: %w", err)
	}
	members := slices.DeleteFunc(slices.Clone(n.ControlPlane.Members), func(p config.Member) bool { return p.Role != cluster.RoleEtcd })
	admission.RunAnnouncements(ctx, tlsConfig, func() (admission.Announcement, []config.Member) { return admission.Announcement{}, members })
	return nil
}
