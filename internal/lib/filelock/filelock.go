// Package filelock provides an exclusive, advisory lock on a directory. The lock is released when its process exits or is
// killed, and leaves no file in the directory.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

const pollInterval = 10 * time.Millisecond

var errLocked = errors.New("the directory is locked")

// Lock acquires the lock on dir, and waits while another holder has it. It makes one attempt even if ctx has ended.
// Closing the result releases the lock.
func Lock(ctx context.Context, dir string) (io.Closer, error) {
	lock := newFlock(dir)
	err := retry.Policy{Backoff: retry.Constant(pollInterval)}.Do(ctx, func() error {
		acquired, err := lock.TryLock()
		if !acquired && (err == nil || isSharingViolation(err)) {
			return errLocked
		}
		return retry.Permanent(err)
	})
	switch {
	case errors.Is(err, errLocked):
		return nil, fmt.Errorf("wait for another kubekiln to finish in %s: %w", dir, ctx.Err())
	case err != nil:
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return lock, nil
}
