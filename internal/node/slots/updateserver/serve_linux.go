package updateserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/kubekiln/kubekiln/internal/lib/filelock"
	"github.com/kubekiln/kubekiln/internal/node/setup/preload"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/node/slots/trialboot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

var errNoSlot = errors.New("the machine does not run from a slot")

// Server serves the requests for one machine.
type Server struct {
	Machine *slots.Machine
	// CheckInactiveConfig, if set, can reject the inactive slot after it is written or verified, and before its trial boot.
	CheckInactiveConfig func(context.Context, *slots.Machine) error
	// Reboot is called when the machine must boot its other slot.
	Reboot func() error
}

// Serve executes one slotupdate.Request.
func (s *Server) Serve(ctx context.Context, input io.Reader, out io.Writer) error {
	m, in := s.Machine, bufio.NewReader(input)
	r, err := slotupdate.ReadRequest(in)
	switch {
	case err != nil:
		return err
	case m.Booted.Disk == "":
		return errNoSlot
	case r.BootID != m.BootID:
		return fmt.Errorf("boot ID mismatch: request has %s, node has %s", r.BootID, m.BootID)
	case m.OnTrial():
		return errors.New("the running slot is still on trial, and the machine may need the other slot as a fallback")
	}
	if err := os.MkdirAll(m.Root.Path(slots.StateDir), 0o700); err != nil {
		return err
	}
	lock, err := filelock.Lock(ctx, m.Root.Path(slots.StateDir))
	if err != nil {
		return err
	}
	defer lock.Close()
	status, err := m.GetStatus(ctx)
	if err != nil {
		return err
	}
	if r.Operation != slotupdate.OperationWrite && (status.Inactive == nil || status.Inactive.ID() != r.Slot.ID()) {
		return errors.New("the inactive slot does not contain the expected release")
	}
	return m.WithDisk(os.O_RDWR, func(d *slots.Disk) (err error) {
		switch r.Operation {
		case slotupdate.OperationWrite:
			err = writeInactiveSlot(ctx, m, d, r, in, out)
		case slotupdate.OperationVerify:
			err = verifyInactiveSlot(ctx, m, d)
		case slotupdate.OperationTrialBoot:
			err = preload.CopyLinkedLayers(ctx, m.Root)
		default:
			err = fmt.Errorf("this kubekiln-node has no operation %q", r.Operation)
		}
		if err == nil && s.CheckInactiveConfig != nil {
			err = s.CheckInactiveConfig(ctx, m)
		}
		if err != nil || r.Operation != slotupdate.OperationTrialBoot {
			return err
		}
		if err := trialboot.Schedule(m, d, r, status); err != nil {
			return err
		}
		return s.Reboot()
	})
}

func verifyInactiveSlot(ctx context.Context, m *slots.Machine, d *slots.Disk) error {
	archive, err := openArchiveUncached(d, m.Booted.Slot.Other())
	if err != nil {
		return err
	}
	return archive.Verify(ctx)
}
