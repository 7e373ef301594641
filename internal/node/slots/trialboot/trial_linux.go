package trialboot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/host/await"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// Schedule selects the inactive slot for the next boot. That is its last step, so a power failure cannot start an unrecorded
// trial boot.
func Schedule(m *slots.Machine, d *slots.Disk, r slotupdate.Request, status *slotupdate.Status) error {
	running, inactive := status.Running, *status.Inactive
	running.Proven, inactive.Tried, inactive.LastHealthError = true, true, ""
	err := errors.Join(savePinnedEtcd(m, r.PinEtcd), m.WriteRecord(m.Booted.Slot, &running), m.WriteRecord(m.Booted.Slot.Other(), &inactive))
	if err != nil {
		return err
	}
	return d.SetState(layout.State{Active: m.Booted.Slot, Next: m.Booted.Slot.Other(), TrialTimeoutSeconds: r.TimeoutSeconds})
}

// CommitSlotWhenHealthy commits the running slot once checkHealth returns nil. Until then it records the health check error, which the
// previous slot reports if the deadline expires. It returns immediately outside a trial boot.
func CommitSlotWhenHealthy(ctx context.Context, m *slots.Machine, checkHealth func(context.Context) error) error {
	if !m.OnTrial() {
		return nil
	}
	console.Printf(console.TrialStarted, "the trial boot of slot %s has started", m.Booted.Slot)
	var lastMessage string
	err := await.Until(ctx, "a healthy node", func() error {
		retry.Sleep(ctx, time.Second)
		healthErr := checkHealth(ctx)
		if healthErr == nil || ctx.Err() != nil {
			return healthErr
		}
		// A shutdown briefly fails every check, which must not overwrite the actual error.
		if lastMessage == "" || lastMessage == healthErr.Error() {
			if err := m.RecordHealthError(healthErr.Error()); err != nil {
				return err
			}
		}
		lastMessage = healthErr.Error()
		return healthErr
	})
	if err != nil {
		return err
	}
	err = m.WithDisk(os.O_RDWR, func(d *slots.Disk) error { return d.SetState(layout.State{Active: m.Booted.Slot}) })
	if err != nil {
		return fmt.Errorf("commit slot %s: %w", m.Booted.Slot, err)
	}
	console.Printf(console.TrialPassed, "slot %s passed its trial boot and is committed", m.Booted.Slot)
	if err := unpinEtcd(ctx, m); err != nil {
		return err
	}
	return m.Root.WriteText(slots.TrialPassedFile, "\n")
}
