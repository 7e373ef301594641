// Package vip assigns the cluster's virtual IP to one healthy control-plane machine. The machines compete for a Lease,
// each through its local API server, so the holder's server can reach etcd.
package vip

import (
	"context"
	"errors"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubekiln/kubekiln/internal/client/kube"
)

// LeaseName is the Lease in kube-system that names the holder.
const LeaseName = "kubekiln-vip"

var errLeaseHeld = errors.New("another machine holds the Lease")

// election measures a Lease's age as the time for which it was observed unchanged, so clocks need not be synchronized.
type election struct {
	client     *kube.Client
	name       string
	observed   *coordinationv1.Lease
	observedAt time.Time
	// isLeader is true if observed is this machine's latest write.
	isLeader bool
	timing   timing
}

func (e *election) leases() kube.Resource[coordinationv1.Lease] {
	return e.client.Leases(metav1.NamespaceSystem)
}

// acquireOrRenew acquires or renews the Lease, and returns nil if this machine now holds it.
func (e *election) acquireOrRenew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, e.timing.attemptTimeout())
	defer cancel()
	if !e.isLeader {
		if err := e.checkEligibility(ctx); err != nil {
			return err
		}
	}
	err := e.writeLease(ctx, e.name)
	if err != nil && strings.Contains(err.Error(), etcdNoSpaceMessage) {
		return e.confirmHolder(ctx)
	}
	return err
}

// etcdNoSpaceMessage is in the API server's response to a write while etcd's NOSPACE alarm is active.
const etcdNoSpaceMessage = "database space exceeded"

// confirmHolder replaces the renewal while etcd is full: no machine can write the Lease, and the operator
// needs the VIP to free space. The read needs a quorum, and restarts every machine's expiry timer.
func (e *election) confirmHolder(ctx context.Context) error {
	lease, err := e.leases().Get(ctx, LeaseName)
	if err != nil {
		return err
	}
	e.observed, e.observedAt, e.isLeader = lease, time.Now(), ptr.Deref(lease.Spec.HolderIdentity, "") == e.name
	if !e.isLeader {
		return errLeaseHeld
	}
	return nil
}

// checkEligibility returns nil if the Lease is available and the local API server is ready.
func (e *election) checkEligibility(ctx context.Context) error {
	lease, err := e.leases().Get(ctx, LeaseName)
	if apierrors.IsNotFound(err) {
		lease, err = e.leases().Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: LeaseName}})
	}
	if err != nil {
		return err
	}
	if e.observed == nil || lease.ResourceVersion != e.observed.ResourceVersion {
		e.observed, e.observedAt = lease, time.Now()
	}
	leaseDuration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != "" && holder != e.name && time.Since(e.observedAt) < leaseDuration {
		return errLeaseHeld
	}
	return e.client.CheckReady(ctx)
}

func (e *election) writeLease(ctx context.Context, holder string) error {
	lease := e.observed.DeepCopy()
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &holder,
		LeaseDurationSeconds: new(int32(e.timing.leaseDuration().Seconds())),
		RenewTime:            new(metav1.NowMicro()),
	}
	lease, err := e.leases().Update(ctx, LeaseName, lease)
	if e.isLeader = err == nil; e.isLeader {
		e.observed, e.observedAt = lease, time.Now()
	}
	return err
}

// releaseLease releases the Lease, so that the next holder need not wait for it to expire.
func (e *election) releaseLease() {
	ctx, cancel := context.WithTimeout(context.Background(), minAttemptTimeout)
	defer cancel()
	lease, err := e.leases().Get(ctx, LeaseName)
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == e.name {
		e.observed = lease
		_ = e.writeLease(ctx, "")
	}
}
