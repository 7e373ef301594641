package maintenance

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	// A database is defragmented routinely once half of it, and at least routineFreeBytes, is free pages.
	routineFreeBytes = 100 << 20
	routineInterval  = time.Hour
	// cooldownFactor limits the time that a member is blocked to one part in cooldownFactor+1.
	cooldownFactor = 5
	// copyMargin covers bbolt's 16 MiB growth step and one new WAL segment during a defragmentation.
	copyMargin = 80 << 20
)

// defragmentation records an attempt. revision is 0 unless it succeeded after a compaction at that revision.
type defragmentation struct {
	finishedAt time.Time
	duration   time.Duration
	revision   int64
}

func shouldDefragment(status etcd.Status, last defragmentation, now time.Time) bool {
	elapsed := now.Sub(last.finishedAt)
	size, quota, freeBytes := status.DBSize, status.DBSizeQuota, status.DBSize-status.DBSizeInUse
	switch {
	case elapsed < cooldownFactor*last.duration:
		return false
	case status.HasNoSpaceAlarm():
		// DBSizeInUse includes history and partly filled pages, so it does not predict the result.
		return etcd.IsNearQuota(size, quota) && status.Header.Revision != last.revision
	case quota > 0 && size >= quota/5*4 && freeBytes >= quota/5:
		return true
	default:
		return elapsed >= routineInterval && freeBytes >= max(routineFreeBytes, size/2)
	}
}

// defragmentExclusively is a no-op while a snapshot is being read or another member defragments. Each member
// sets its flag before it reads the others', so of two that compete at least one sees the other and yields.
func (m *Maintainer) defragmentExclusively(ctx context.Context, status etcd.Status) error {
	isFull := status.HasNoSpaceAlarm()
	var compactedRevision int64
	if isFull {
		// The API server's compactor starts with a put, so it cannot run while the alarm is active.
		compactedRevision = status.Header.Revision
		err := m.local.Compact(ctx, compactedRevision)
		if err == nil {
			status, err = m.getStatus(ctx, m.local)
		}
		if err != nil {
			return err
		}
	}
	stats, err := m.statFilesystem(m.DataDir)
	if err != nil {
		return err
	}
	if required := status.DBSizeInUse + copyMargin; stats.Available < required {
		return etcdlog.Errorf(console.EtcdDefragmentationPostponed,
			"defragmentation requires %d MiB available in %s: delete Kubernetes objects with kubectl, or enlarge the disk", required>>20, m.DataDir)
	}
	voters, err := m.listOtherVoters(ctx, status.Header.MemberID)
	if err != nil {
		return err
	}

	if !m.databaseMutex.TryLock() {
		return nil
	}
	defer m.databaseMutex.Unlock()
	m.defragmenting.Store(true)
	defer m.defragmenting.Store(false)
	for _, address := range voters {
		isBusy, err := m.queryVoter(ctx, address)
		if isBusy {
			return nil
		}
		// A full cluster accepts no writes anyway, so an unreachable voter does not block its recovery.
		if err != nil && !isFull {
			return etcdlog.Errorf(console.EtcdDefragmentationPostponed,
				"defragmentation is postponed until the member at %s is reachable: %w", address, err)
		}
	}

	start := time.Now()
	err = m.local.Defragment(ctx)
	m.lastDefragmentation = defragmentation{finishedAt: time.Now(), duration: time.Since(start)}
	if err != nil {
		return err
	}
	m.lastDefragmentation.revision = compactedRevision
	etcdlog.Printf(console.EtcdDefragmented, "defragmented a database of %d MiB in %s",
		status.DBSize>>20, m.lastDefragmentation.duration.Round(time.Millisecond))
	return nil
}

// queryVoter reports whether a voter is defragmenting. It fails unless that voter is in the quorum.
func (m *Maintainer) queryVoter(ctx context.Context, address netip.Addr) (isBusy bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	state, stateErr := newEtcdClient(m.local.HTTP, address, config.EtcdBootstrapPort).GetMaintenanceState(ctx)
	if state.Defragmenting {
		return true, nil
	}
	_, err = newEtcdClient(m.local.HTTP, address, config.EtcdClientPort).ListMembers(ctx)
	return false, errors.Join(stateErr, err)
}
