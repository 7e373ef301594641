package trialboot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/machine"
)

// Once every member runs a new minor version, etcd converts its data and the previous version rejects it. The last member
// therefore runs the previous binary during its trial boot, so that it can still fall back to the previous slot.
const (
	etcdBinary       = config.BinDir + "/etcd"
	pinnedEtcdBinary = slots.StateDir + "/etcd"
)

// savePinnedEtcd saves a copy of the running etcd binary for the next trial boot if pin is set, and otherwise deletes any copy.
func savePinnedEtcd(m *slots.Machine, pin bool) error {
	if !pin {
		return os.RemoveAll(m.Root.Path(pinnedEtcdBinary))
	}
	binary, err := os.ReadFile(m.Root.Path(etcdBinary))
	if err != nil {
		return err
	}
	return m.Root.Write(machine.File{Path: pinnedEtcdBinary, Content: binary, Mode: 0o755})
}

// pinEtcd bind-mounts the etcd binary that was saved for this trial boot, if any, over that of the slot. It must run
// before etcd starts.
func pinEtcd(m *slots.Machine) error {
	if _, err := os.Stat(m.Root.Path(pinnedEtcdBinary)); errors.Is(err, fs.ErrNotExist) || !m.OnTrial() || isEtcdPinned(m) {
		return nil
	}
	console.Printf(console.TrialEtcdPinned, "etcd runs its previous version until the trial boot ends")
	if err := unix.Mount(m.Root.Path(pinnedEtcdBinary), m.Root.Path(etcdBinary), "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("bind-mount %s over %s: %w", pinnedEtcdBinary, etcdBinary, err)
	}
	return nil
}

func isEtcdPinned(m *slots.Machine) bool {
	pinned, _ := os.Stat(m.Root.Path(pinnedEtcdBinary))
	binary, _ := os.Stat(m.Root.Path(etcdBinary))
	return os.SameFile(pinned, binary)
}

// unpinEtcd restarts etcd with the slot's binary. It is idempotent.
func unpinEtcd(ctx context.Context, m *slots.Machine) error {
	if _, err := os.Stat(m.Root.Path(pinnedEtcdBinary)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if isEtcdPinned(m) {
		if err := unix.Unmount(m.Root.Path(etcdBinary), unix.MNT_DETACH); err != nil {
			return fmt.Errorf("unmount %s: %w", etcdBinary, err)
		}
	}
	console.Printf(console.TrialEtcdUnpinned, "restarting etcd with its new version")
	_, err := runSystemctl(ctx, "restart", "etcd.service")
	if err == nil || errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		// systemd continues the job after a timeout, and a second restart would interrupt a slow start.
		err = errors.Join(err, savePinnedEtcd(m, false))
	}
	return err
}
