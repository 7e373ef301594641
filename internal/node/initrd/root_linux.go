package initrd

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// root is the directory at which a system is mounted.
type root string

func (r root) path(name string) string { return filepath.Join(string(r), name) }

// commandTimeout is long enough for e2fsck on a large, slow disk, because a failed command stops the boot.
const commandTimeout = 24 * time.Hour

// chrootCommand makes cmd run chrooted into r. The initrd has no PATH, so the path of cmd must be absolute.
func (r root) chrootCommand(cmd *exec.Cmd) {
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: string(r)}
	// Without SYSTEMD_IGNORE_CHROOT, systemd's tools treat the chroot as an image build and do nothing.
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/usr/lib/ignition/bin", "SYSTEMD_IGNORE_CHROOT=1"}
}

// newCommand returns a command that runs executable chrooted into r, without a timeout.
func (r root) newCommand(executable string, args ...string) *exec.Cmd {
	cmd := exec.Command(executable, args...)
	r.chrootCommand(cmd)
	return cmd
}

func (r root) runCommand(args ...string) error {
	_, err := command.Run(context.Background(), commandTimeout, args, r.chrootCommand)
	return err
}

// installMachineID writes the machine ID that is stored in /var to /etc/machine-id, and generates the ID if it is missing.
func (r root) installMachineID() error {
	storedIDPath := r.path(config.StateDir + "/machine-id")
	id, err := os.ReadFile(storedIDPath)
	if errors.Is(err, fs.ErrNotExist) {
		random := make([]byte, 16)
		rand.Read(random)
		id = []byte(hex.EncodeToString(random) + "\n")
		if err = os.MkdirAll(filepath.Dir(storedIDPath), 0o755); err == nil {
			err = atomicfile.Write(storedIDPath, id, 0o444)
		}
	}
	if err != nil {
		return fmt.Errorf("persist the machine ID: %w", err)
	}
	return os.WriteFile(r.path("/etc/machine-id"), id, 0o444)
}

// installNodeBinary copies the running binary to the path at which the units expect it.
func (r root) installNodeBinary() error {
	return r.runCommand("/usr/bin/install", "--mode=755", "/proc/1/exe", config.NodeBinary)
}

// switchRoot frees the initrd's memory and executes the new root's systemd.
func switchRoot() error {
	entries, err := os.ReadDir("/")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		switch path := "/" + entry.Name(); path {
		case newRoot:
		case "/dev", "/proc", "/sys":
			// These are preserved, so that a later failure can still be logged.
		default:
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return fmt.Errorf("move the root: %w", err)
	}
	if err := unix.Chroot("."); err != nil {
		return fmt.Errorf("enter the root: %w", err)
	}
	const systemd = "/usr/lib/systemd/systemd"
	return fmt.Errorf("start systemd: %w", unix.Exec(systemd, []string{systemd}, os.Environ()))
}
