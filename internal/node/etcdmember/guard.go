package etcdmember

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	// A restore request is valid from restoreClockSkew before 00:00 UTC on its date, which allows for
	// time zones, until restoreLifetime after. The lower bound rejects a date in the far future.
	restoreClockSkew = 24 * time.Hour
	restoreLifetime  = 72 * time.Hour
)

// checkBootstrapAllowed returns an error if this blank member must not take part in bootstrapping
// or restoring a cluster, regardless of its peers' responses. It can still join a running cluster.
func (m *member) checkBootstrapAllowed(now time.Time) error {
	if m.historyErr != nil {
		return etcdlog.Errorf(console.EtcdHistoryUnreadable, "%w; check for a missing disk or a mount over %s. "+
			"If this machine has no etcd data, delete that file and reboot, or re-image the machine", m.historyErr, m.DataDir)
	}
	for _, p := range m.listPeers() {
		if !slices.ContainsFunc(m.Members, p.HasSameIdentity) {
			return etcdlog.Errorf(console.EtcdUnlistedMember,
				"the cluster has the member %s (%s), which this machine's config does not list; start that member. "+
					"If it no longer exists, and no missing disk or mount hides data in %s, re-image this machine, or delete %s and reboot",
				p.Name, p.Addresses[0], m.DataDir, historyFile)
		}
	}
	if m.RestoreFrom != "" {
		return m.checkRestoreRequest(now)
	}
	indicator, err := m.findDataIndicator()
	if err != nil {
		return etcdlog.Errorf(console.EtcdHistoryUnreadable, "check whether this machine had etcd data: %w", err)
	}
	if indicator != "" {
		return etcdlog.Errorf(console.EtcdDataMissing,
			"%s is empty, but %s shows that this machine had etcd data; check for a missing disk or a mount over that directory. "+
				"If the data is lost, restore a snapshot with restoreFrom, or re-image this machine to start an empty cluster", m.DataDir, indicator)
	}
	return nil
}

func (m *member) checkRestoreRequest(now time.Time) error {
	const advice = "set restoreDate to today's date to restore, " +
		"or remove restoreFrom and re-image every member to discard all data and start an empty cluster"
	notBefore, notAfter := m.RestoreDate.Add(-restoreClockSkew), m.RestoreDate.Add(restoreLifetime)
	switch {
	case m.RestoreDate.IsZero():
		return etcdlog.Errorf(console.EtcdRestoreDateInvalid, "restoreFrom has no restoreDate; %s", advice)
	case !now.Before(notAfter):
		return etcdlog.Errorf(console.EtcdRestoreExpired, "the restore request expired at %s; %s", notAfter.Format(time.RFC3339), advice)
	case now.Before(notBefore):
		return etcdlog.Errorf(console.EtcdRestoreDateInvalid,
			"the restore request is not valid before %s, and this machine's date is %s; correct the clock or restoreDate",
			notBefore.Format(time.RFC3339), now.UTC().Format(time.DateOnly))
	case m.history.AppliedRestore == m.getRestoreID():
		return etcdlog.Errorf(console.EtcdRestoreAlreadyApplied,
			"%s is empty, but this machine has already applied the restore request; check for a missing disk or a mount over that directory. "+
				"If the data is lost, re-image this machine to restore again", m.DataDir)
	}
	return nil
}

// getRestoreID identifies the node config's restore request, or returns "" if there is none. It is a
// digest because RestoreFrom can contain credentials.
func (m *member) getRestoreID() string {
	if m.RestoreFrom == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(m.RestoreDate.Format(time.DateOnly)+" "+m.RestoreFrom)))
}
