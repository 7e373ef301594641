package trialboot

import (
	"context"
	"errors"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/setup/disks"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// Prepare does the work of a trial boot that must precede the node's services.
func Prepare(ctx context.Context, root host.Root, n *config.Node) error {
	m, err := slots.Open(root)
	if err == nil {
		err = pinEtcd(m)
	}
	// A config without disks has no unit for them, and may have removed an entry.
	if err == nil && len(n.Disks) == 0 {
		err = SetUpDisks(ctx, root, n)
	}
	return err
}

// SetUpDisks sets up the data disks of n, such that the previous slot can still boot. It aborts a trial boot immediately if n
// would hide data, since no retry can change that.
func SetUpDisks(ctx context.Context, root host.Root, n *config.Node) error {
	m, err := slots.Open(root)
	if err != nil {
		return err
	}
	var fallback *config.Node
	if m.OnTrial() {
		if fallback, err = m.ReadInactiveConfig(n.Name); err != nil {
			return err
		}
	}
	err = disks.Run(ctx, root, n, fallback)
	if m.OnTrial() && errors.Is(err, disks.ErrHidesData) {
		// The previous slot reports the recorded error.
		return errors.Join(err, m.RecordHealthError(err.Error()), Reboot())
	}
	return err
}
