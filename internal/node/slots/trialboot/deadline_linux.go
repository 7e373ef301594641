package trialboot

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

// DeadlineProcessName is the process name under which kubekiln-node enforces a trial boot's deadline. systemd's shutdown does not
// kill a process whose name starts with @.
const DeadlineProcessName = "@kubekiln-trial"

const (
	// procDescriptor is the open /proc, through which the process sees the root filesystem that replaces the initrd.
	procDescriptor = 3
	// shutdownTimeout bounds systemd's graceful reboot, and syncTimeout the subsequent disk sync.
	shutdownTimeout = 2 * time.Minute
	syncTimeout     = 20 * time.Second
)

// StartDeadline runs in the initrd. It starts a background process that reboots the machine unless the trial boot passes
// within the timeout in seconds. The process depends on neither systemd nor the config.
func StartDeadline(seconds string) error {
	proc, err := os.Open("/proc")
	if err != nil {
		return err
	}
	defer proc.Close()
	kernelLog, err := os.OpenFile("/dev/kmsg", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer kernelLog.Close()
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{DeadlineProcessName, seconds}, Stderr: kernelLog, ExtraFiles: []*os.File{proc}}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the trial boot's deadline process: %w", err)
	}
	return os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", cmd.Process.Pid), []byte("-1000"), 0)
}

// EnforceDeadline is the main function of that process. It returns nil when the trial boot has passed.
func EnforceDeadline(seconds string) error {
	timeoutSeconds, err := strconv.Atoi(seconds)
	if err != nil {
		timeoutSeconds = int(slotupdate.DefaultTrialTimeout / time.Second)
	}
	for deadline := time.Now().Add(time.Duration(timeoutSeconds) * time.Second); time.Now().Before(deadline); {
		time.Sleep(time.Second)
		if unix.Faccessat(procDescriptor, "1/root"+slots.TrialPassedFile, unix.F_OK, 0) == nil {
			return nil
		}
	}
	// The prefix is a log priority that the kernel prints even with the quiet parameter.
	log.Print("<3>", console.Sprintf(console.TrialTimedOut, "the trial boot is not healthy after %d s; rebooting into the previous slot", timeoutSeconds))
	if Reboot() == nil {
		time.Sleep(shutdownTimeout)
	}
	synced := make(chan struct{})
	go func() {
		unix.Sync()
		close(synced)
	}()
	select {
	case <-synced:
	case <-time.After(syncTimeout):
	}
	return unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

// Reboot requests a graceful reboot from systemd with the signal SIGRTMIN+5, which does not need D-Bus.
func Reboot() error {
	const sigRTMin = 34
	if err := unix.Kill(1, sigRTMin+5); err != nil {
		return fmt.Errorf("reboot the machine: %w", err)
	}
	return nil
}
