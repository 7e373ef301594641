package initrd

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/host/blockdev"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// loadConfig returns the slot's Ignition config. If the slot has none, it fetches the platform's user data and stores that in the
// slot.
func (s *source) loadConfig(ctx context.Context, system *system) ([]byte, error) {
	if s.archive.Has(slot.FileConfig) {
		return s.archive.ReadMember(slot.FileConfig)
	}
	spec, err := s.archive.ReadSpec()
	if err != nil {
		return nil, fmt.Errorf("the slot is corrupt: %w", err)
	}
	console.Printf(console.BootFetchingUserData, "the image has no config; fetching the user data of platform %s", spec.Platform)
	staging, err := openStagingRoot(system)
	if err != nil {
		return nil, err
	}
	config, err := staging.fetchUserData(ctx, spec.Platform)
	if err := errors.Join(err, staging.close()); err != nil || s.table == nil {
		return config, err
	}
	return config, s.modifyDisk(func(d *blockdev.Device) error {
		return s.archive.AppendConfig(d, s.partition.Start, s.partition.Size, config)
	})
}
