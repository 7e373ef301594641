package initrd

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/slots/trialboot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// newRoot is the directory in which the node's root filesystem is assembled.
const newRoot = "/sysroot"

// kernelArgs maps the names of kernel command line arguments to their values.
type kernelArgs map[string]string

func (a kernelArgs) has(name string) bool {
	_, ok := a[name]
	return ok
}

// DispatchEntryPoint runs the init, modprobe or trial boot deadline entry point if the process was started as one of them, and does not
// return in that case. Otherwise it returns immediately.
func DispatchEntryPoint() {
	switch {
	case os.Args[0] == "/init" && os.Getpid() == 1:
		log.SetFlags(0)
		args := kernelArgs{}
		handleFatalError(args, runInit(context.Background(), args))
	case os.Args[0] == modprobePath:
		log.Fatal(runModprobe())
	case os.Args[0] == trialboot.DeadlineProcessName && len(os.Args) == 2:
		log.SetFlags(0)
		if err := trialboot.EnforceDeadline(os.Args[1]); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
}

// runInit returns only if the boot fails. It parses the kernel command line into args.
func runInit(ctx context.Context, args kernelArgs) error {
	for dir, fsType := range map[string]string{"/dev": "devtmpfs", "/proc": "proc", "/sys": "sysfs"} {
		if err := mount(fsType, dir, fsType, unix.MS_NOSUID, ""); err != nil {
			return err
		}
	}
	log.SetOutput(kernelLog{})
	line, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return err
	}
	for _, field := range strings.Fields(string(line)) {
		name, value, _ := strings.Cut(field, "=")
		args[name] = value
	}
	if args.has(slot.ArgTrial) {
		if err := trialboot.StartDeadline(args[slot.ArgTrial]); err != nil {
			return err
		}
	}

	loader, err := newModuleLoader()
	if err != nil {
		return err
	}
	stopWatching := loader.watchDevices(ctx)
	src, err := locateBootSource(ctx, args)
	if err == nil {
		err = loader.loadModules("loop", "dm_verity", "squashfs", "overlay", "ext4")
	}
	if err == nil && src.installer {
		src, err = runInstaller(ctx, src, args)
	}
	if err != nil {
		return err
	}
	if err := src.prepareRoot(ctx, args.has(slot.ArgTrial)); err != nil {
		return err
	}
	stopWatching()
	return switchRoot()
}

// prepareRoot mounts and provisions the node's root filesystem at newRoot.
func (s *source) prepareRoot(ctx context.Context, trial bool) error {
	if err := s.growDataPartition(); err != nil {
		return err
	}
	system, err := openSystem(s.archive, "kubekiln", trial)
	if err != nil {
		return err
	}
	config, err := s.loadConfig(ctx, system)
	if err != nil {
		return err
	}
	root, err := system.mountRoot(newRoot)
	if err != nil {
		return err
	}
	var steps errgroup.Group
	steps.Go(func() error {
		if err := s.mountData(root); err != nil {
			return err
		}
		return root.installMachineID()
	})
	steps.Go(root.installNodeBinary)
	if err := root.applyConfig(config, steps.Wait); err != nil {
		return err
	}
	if err := root.mountPersistentLayers(); err != nil {
		return err
	}
	return s.writeBootedSlot(root, trial)
}

// writeBootedSlot writes layout.BootInfoFile, from which the running system reads its slot.
func (s *source) writeBootedSlot(r root, trial bool) error {
	if s.table == nil {
		return nil
	}
	booted := layout.BootInfo{Disk: s.disk.Path, Slot: layout.SlotA, Trial: trial}
	if s.partition.Name == layout.PartSlotB {
		booted.Slot = layout.SlotB
	}
	data, err := json.Marshal(booted)
	if err != nil {
		return err
	}
	return host.Root(r).WriteText(layout.BootInfoFile, string(data))
}

// handleFatalError logs a fatal boot error. A trial boot reboots into the other slot. Any other boot waits for the operator, who could not
// read the error on a machine in a reboot loop.
func handleFatalError(args kernelArgs, err error) {
	if args.has(slot.ArgTrial) {
		console.Printf(console.BootTrialFailed, "the trial boot failed; rolling back to the other slot: %v", err)
		unix.Sync()
		err = fmt.Errorf("restart: %w", unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART))
	}
	for {
		console.Printf(console.Stopped, "%v", err)
		time.Sleep(5 * time.Minute)
	}
}

// kernelLog writes to the kernel log, which is the only output that reaches both the screen and the serial port, and which the
// journal imports.
type kernelLog struct{}

func (kernelLog) Write(text []byte) (int, error) {
	const (
		// errorPriority makes the kernel print the record in spite of the argument quiet.
		errorPriority   = "<3>"
		maxRecordLength = 900
		// tailLength is the end of a longer line that is kept, because it contains the event code.
		tailLength = 100
	)
	for line := range strings.Lines(string(text)) {
		if len(line) > maxRecordLength {
			line = line[:maxRecordLength-tailLength] + "..." + line[len(line)-tailLength:]
		}
		// The kernel rate-limits each open file, so the file is reopened for each line.
		if err := os.WriteFile("/dev/kmsg", []byte(errorPriority+line), 0); err != nil {
			return 0, err
		}
	}
	return len(text), nil
}
