package updateserver

import (
	"context"
	"fmt"
	"syscall"

	"github.com/kubekiln/kubekiln/internal/node/setup/disks"
	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/node/slots/trialboot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// OpenHost returns the Server of the host, for a process in a pod in the host's PID namespace. It changes the root directory of
// the process to that of the host.
func OpenHost() (*Server, error) {
	if err := syscall.Chroot("/proc/1/root"); err != nil {
		return nil, fmt.Errorf("chroot to the host's root: %w", err)
	}
	m, err := slots.Open("/")
	if err != nil {
		return nil, err
	}
	return &Server{Machine: m, CheckInactiveConfig: checkInactiveSlotDisks, Reboot: trialboot.Reboot}, nil
}

// checkInactiveSlotDisks rejects an inactive slot whose config would hide data on this machine.
func checkInactiveSlotDisks(ctx context.Context, m *slots.Machine) error {
	running, err := config.Load(m.Root.Path(config.Path))
	if err != nil {
		return err
	}
	inactive, err := m.ReadInactiveConfig(running.Name)
	if err != nil {
		return err
	}
	return disks.CheckChange(ctx, m.Root, running.Disks, inactive.Disks)
}
