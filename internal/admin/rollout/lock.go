package rollout

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

const (
	lockName = "kubekiln-upgrade"
	// The holder renews the Lease every renewInterval. Another run may acquire it after leaseDuration without a renewal.
	renewInterval = 5 * time.Second
	leaseDuration = 30 * time.Second
)

var errLocked = errors.New("another kubekiln upgrade is running")

// leaseLock is a Lease that prevents two concurrent runs from each rebooting a member.
type leaseLock struct {
	leases kube.Resource[coordinationv1.Lease]
	holder string
	// history is what the Lease recorded when the lock was acquired.
	history history
	// progress receives the errors that do not stop the run.
	progress *progress.Reporter

	heldContext context.Context
	cancel      context.CancelCauseFunc
	renewing    sync.WaitGroup
}

// acquireLock acquires the Lease, and returns a context that is canceled if the lock is lost. It measures the time since the
// holder's last renewal with the local clock only.
func acquireLock(ctx context.Context, api *kube.Client, reporter *progress.Reporter) (context.Context, *leaseLock, error) {
	hostname, _ := os.Hostname() // It only identifies the holder to the operator.
	l := &leaseLock{leases: api.Leases(metav1.NamespaceSystem), holder: hostname + "/" + rand.Text()[:8], progress: reporter}
	lease, err := l.leases.Get(ctx, lockName)
	if apierrors.IsNotFound(err) {
		lease, err = l.leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: lockName}})
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read the upgrade Lease: %w", err)
	}
	if other := getHolder(lease); other != "" {
		reporter.StartStep("Waiting %s to see whether the upgrade from %s is still running", leaseDuration, other)
		for end := time.Now().Add(leaseDuration); time.Now().Before(end) && retry.Sleep(ctx, time.Second); {
			if current, err := l.leases.Get(ctx, lockName); err == nil && current.ResourceVersion != lease.ResourceVersion {
				return nil, nil, fmt.Errorf("%w, from %s", errLocked, other)
			}
		}
		reporter.FinishStep()
	}
	if l.history, err = parseHistory(lease.Annotations); err != nil {
		return nil, nil, err
	}
	lease.Spec.HolderIdentity = &l.holder
	if _, err := l.leases.Update(ctx, lockName, lease); apierrors.IsConflict(err) {
		return nil, nil, errLocked
	} else if err != nil {
		return nil, nil, fmt.Errorf("acquire the lock: %w", err)
	}
	l.heldContext, l.cancel = context.WithCancelCause(ctx)
	l.renewing.Go(func() {
		for wasFailing := false; retry.Sleep(l.heldContext, renewInterval); {
			err := l.updateLease(l.heldContext, func(*coordinationv1.Lease) {})
			if errors.Is(err, errLocked) {
				l.cancel(err)
			} else if err != nil && !wasFailing && l.heldContext.Err() == nil && !apierrors.IsConflict(err) {
				reporter.Printf("cannot renew the Lease %s, retrying: %s", lockName, sanitizeText(err.Error()))
			}
			wasFailing = err != nil
		}
	})
	return l.heldContext, l, nil
}

func getHolder(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return sanitizeText(*lease.Spec.HolderIdentity)
}

// updateLease renews the Lease and applies edit to it, if this run is still the holder.
func (l *leaseLock) updateLease(ctx context.Context, edit func(*coordinationv1.Lease)) error {
	lease, err := l.leases.Get(ctx, lockName)
	if err != nil {
		return err
	}
	if getHolder(lease) != l.holder {
		return retry.Permanent(errLocked)
	}
	lease.Spec.RenewTime = new(metav1.NowMicro())
	edit(lease)
	_, err = l.leases.Update(ctx, lockName, lease)
	return err
}

func (l *leaseLock) saveHistory(ctx context.Context) error {
	return retryWithTimeout(ctx, apiRetryTimeout, func() error {
		return l.updateLease(ctx, func(lease *coordinationv1.Lease) { l.history.setAnnotations(&lease.ObjectMeta) })
	})
}

// checkOwnership returns an error if another run has acquired the lock.
func (l *leaseLock) checkOwnership() error {
	if err := context.Cause(l.heldContext); errors.Is(err, errLocked) {
		return err
	}
	return nil
}

// release clears the holder, if the API responds, so that the next run need not wait for leaseDuration.
func (l *leaseLock) release() {
	l.cancel(nil)
	l.renewing.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), renewInterval)
	defer cancel()
	if err := l.updateLease(ctx, func(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = nil }); err != nil && !errors.Is(err, errLocked) {
		l.progress.Printf("cannot release the Lease %s, so the next run waits %s: %v", lockName, leaseDuration, err)
	}
}
