package initrd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

const (
	stagingRootDir root = "/staging"
	// modprobePath is the executable that the kernel runs in the initrd to request a module.
	modprobePath = "/sbin/modprobe"
	// firmwarePath configures an additional directory in which the kernel searches for firmware.
	firmwarePath = "/sys/module/firmware_class/parameters/path"
	// daemonStartTimeout limits the time for udev or a network daemon to become ready.
	daemonStartTimeout = 2 * time.Minute
)

// stagingRoot is a temporary root filesystem that is used until the config is known. It runs the image's udev and networkd
// without systemd, so that the boot can continue afterwards without a reboot.
type stagingRoot struct {
	root
	daemons []*exec.Cmd
}

// openStagingRoot returns once the disks and network interfaces have their drivers and names.
func openStagingRoot(s *system) (*stagingRoot, error) {
	r, err := s.mountRoot(string(stagingRootDir))
	if err != nil {
		return nil, err
	}
	staging := &stagingRoot{root: r}
	if err := mount("tmpfs", r.path("/var"), "tmpfs", 0, "mode=755"); err != nil {
		return nil, err
	}
	if err := errors.Join(r.installMachineID(), os.Mkdir("/sbin", 0o755), os.Symlink("/init", modprobePath),
		os.WriteFile(firmwarePath, []byte(r.path("/usr/lib/firmware")), 0)); err != nil {
		return nil, err
	}
	if err := staging.startDaemon("/usr/lib/systemd/systemd-udevd", "/run/udev/control"); err != nil {
		return nil, err
	}
	if err := r.runCommand("/usr/bin/udevadm", "trigger", "--action=add", "--subsystem-match=block", "--subsystem-match=net",
		"--subsystem-match=pci", "--subsystem-match=virtio", "--subsystem-match=usb", "--subsystem-match=platform",
		"--subsystem-match=vmbus", "--subsystem-match=xen"); err != nil {
		return nil, err
	}
	return staging, staging.waitForUdev()
}

// waitForUdev waits until udev has processed all pending device events.
func (staging *stagingRoot) waitForUdev() error {
	return staging.runCommand("/usr/bin/udevadm", "settle")
}

// startNetwork configures the network from the Ignition config networkConfig, or by DHCP if that is empty, and waits until a link
// is online.
func (staging *stagingRoot) startNetwork(networkConfig []byte) error {
	if len(networkConfig) > 0 {
		if err := staging.applyConfig(networkConfig, func() error { return nil }); err != nil {
			return err
		}
	}
	// The daemons rely on systemd to create the parent of their runtime directories and to bring up the loopback interface.
	if err := errors.Join(os.MkdirAll(staging.path("/run/systemd"), 0o755), enableLoopback()); err != nil {
		return fmt.Errorf("prepare the network: %w", err)
	}
	if err := staging.startDaemon("/usr/lib/systemd/systemd-networkd", "/run/systemd/netif/state"); err != nil {
		return err
	}
	if err := staging.startDaemon("/usr/lib/systemd/systemd-resolved", "/run/systemd/resolve/stub-resolv.conf"); err != nil {
		return err
	}
	// This wait has no timeout, because the boot can continue whenever a link comes online.
	output, err := staging.newCommand("/usr/lib/systemd/systemd-networkd-wait-online", "--any", "--timeout=0").CombinedOutput()
	if err != nil {
		return fmt.Errorf("wait for the network: %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}

func enableLoopback() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(lo)
}

// startDaemon starts a daemon, and waits until it creates readyFile.
func (staging *stagingRoot) startDaemon(executable, readyFile string) error {
	cmd := staging.newCommand(executable)
	cmd.Env = append(cmd.Env, "SYSTEMD_LOG_TARGET=kmsg")
	if err := cmd.Start(); err != nil {
		return err
	}
	staging.daemons = append(staging.daemons, cmd)
	return retry.Policy{Backoff: retry.Constant(pollInterval), Timeout: daemonStartTimeout}.Do(context.Background(), func() error {
		if _, err := os.Stat(staging.path(readyFile)); err != nil {
			return fmt.Errorf("wait for %s to start: %w", executable, err)
		}
		return nil
	})
}

// stopDaemons terminates udev and the network daemons. Addresses remain assigned until the node's networkd starts.
func (staging *stagingRoot) stopDaemons() {
	for _, cmd := range staging.daemons {
		_ = cmd.Process.Signal(unix.SIGTERM) // The process may already have exited.
	}
	for _, cmd := range staging.daemons {
		_ = cmd.Wait() // The exit status is irrelevant.
	}
	staging.daemons = nil
}

func (staging *stagingRoot) close() error {
	staging.stopDaemons()
	return errors.Join(os.WriteFile(firmwarePath, []byte("\n"), 0), os.RemoveAll("/sbin"), unix.Unmount(string(staging.root), unix.MNT_DETACH))
}

// runModprobe forwards the kernel's request to modprobe in the staging root, which contains all modules. It returns only on
// error.
func runModprobe() error {
	if err := unix.Chroot(string(stagingRootDir)); err != nil {
		return err
	}
	return unix.Exec(modprobePath, os.Args, os.Environ())
}
