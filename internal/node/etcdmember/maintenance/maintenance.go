// Package maintenance keeps an etcd member's database under its quota: it compacts, defragments, clears the NOSPACE alarm
// and applies a new quota. It also relays the workstation's requests, so that no snapshot overlaps a defragmentation.
package maintenance

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/diskspace"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	maintenanceInterval = 5 * time.Second
	// maintenanceTimeout bounds one pass, which may compact and defragment a database of 8 GiB.
	maintenanceTimeout = 30 * time.Minute
	// queryTimeout bounds a request that does no disk work.
	queryTimeout = 15 * time.Second
)

// Maintainer keeps the local member's database under its quota, and serves the workstation's requests.
type Maintainer struct {
	*config.Etcd
	local          etcd.Client
	quota          *quotaOverride
	statFilesystem func(path string) (diskspace.Stats, error)

	// databaseMutex is read-locked by snapshots and locked by defragmentation. etcd would otherwise
	// block all requests from the start of a defragmentation until the last snapshot stream ends.
	databaseMutex       sync.RWMutex
	defragmenting       atomic.Bool
	lastDefragmentation defragmentation
}

// New must be called before etcd starts, since it removes an outdated quota override.
func New(settings *config.Etcd, local etcd.Client) *Maintainer {
	quota := &quotaOverride{path: config.EtcdQuotaFile, configured: settings.Quota, restartEtcd: restartEtcd}
	if err := quota.load(); err != nil {
		etcdlog.Printf(console.EtcdMaintenanceFailed, "%v", err)
	}
	return &Maintainer{Etcd: settings, local: local, quota: quota, statFilesystem: diskspace.Stat}
}

// Run maintains the database until ctx ends.
func (m *Maintainer) Run(ctx context.Context) {
	etcdlog.RunPeriodically(ctx, console.EtcdMaintenanceFailed, "maintenance", maintenanceInterval, m.reconcileDatabase)
}

// WriteSnapshot writes a snapshot of the local member to w. No defragmentation runs concurrently.
func (m *Maintainer) WriteSnapshot(ctx context.Context, w io.Writer) error {
	m.databaseMutex.RLock()
	defer m.databaseMutex.RUnlock()
	return m.local.WriteSnapshot(ctx, w)
}

// getStatus fills in the quota, which etcd before 3.6 does not report.
func (m *Maintainer) getStatus(ctx context.Context, client etcd.Client) (etcd.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	status, err := client.GetStatus(ctx)
	status.DBSizeQuota = cmp.Or(status.DBSizeQuota, m.quota.getEffectiveQuota())
	return status, err
}

// reconcileDatabase runs one maintenance pass. It stores nothing in etcd, which may be full.
func (m *Maintainer) reconcileDatabase(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maintenanceTimeout)
	defer cancel()
	status, err := m.getStatus(ctx, m.local)
	if err != nil || status.Leader == 0 || status.IsLearner {
		return nil //nolint:nilerr // The membership loop reports why a member does not serve.
	}
	if shouldDefragment(status, m.lastDefragmentation, time.Now()) {
		if err := m.defragmentExclusively(ctx, status); err != nil {
			return err
		}
		if status, err = m.getStatus(ctx, m.local); err != nil {
			return err
		}
	}
	if !status.HasNoSpaceAlarm() {
		return nil
	}
	return m.clearAlarm(ctx, status)
}

// clearAlarm clears NOSPACE once no reachable voter is near its quota.
func (m *Maintainer) clearAlarm(ctx context.Context, status etcd.Status) error {
	if etcd.IsNearQuota(status.DBSize, status.DBSizeQuota) {
		if m.lastDefragmentation.finishedAt.IsZero() || m.lastDefragmentation.revision != status.Header.Revision {
			return nil
		}
		return etcdlog.Errorf(console.EtcdDatabaseFull, "the database is full of live data (quota %d MiB): delete objects with kubectl, "+
			"or raise quota-backend-bytes and run kubekiln etcd apply-quota", status.DBSizeQuota>>20)
	}
	voters, err := m.listOtherVoters(ctx, status.Header.MemberID)
	if err != nil {
		return err
	}
	for _, address := range voters {
		// An unreachable member must not block recovery. If it returns full, it raises the alarm again.
		other, err := m.getStatus(ctx, newEtcdClient(m.local.HTTP, address, config.EtcdClientPort))
		if err == nil && etcd.IsNearQuota(other.DBSize, other.DBSizeQuota) {
			return nil
		}
	}
	if err := m.local.ClearNoSpaceAlarms(ctx); err != nil {
		return err
	}
	etcdlog.Printf(console.EtcdAlarmCleared, "cleared the NOSPACE alarm")
	return nil
}

// listOtherVoters uses etcd's member list, since the node config may predate some members.
func (m *Maintainer) listOtherVoters(ctx context.Context, self etcd.ID) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	members, err := m.local.ListMembers(ctx)
	var addresses []netip.Addr
	for _, other := range members {
		if other.ID != self && !other.IsLearner && len(other.PeerURLs) > 0 {
			address, parseErr := netip.ParseAddrPort(strings.TrimPrefix(other.PeerURLs[0], "https://"))
			addresses, err = append(addresses, address.Addr()), errors.Join(err, parseErr)
		}
	}
	return addresses, err
}

func newEtcdClient(client *http.Client, address netip.Addr, port uint16) etcd.Client {
	return etcd.Client{URL: etcd.FormatURL(address, port), HTTP: client}
}
