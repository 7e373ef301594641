// Package qemu runs virtual machines, without root.
package qemu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// VM is one virtual machine. Its fields may change between one Start and the next.
type VM struct {
	Name string
	// Arch is amd64 or arm64.
	Arch     string
	Firmware Firmware
	Accel    Accel
	CPUs     int
	// Memory is in MiB.
	Memory int
	// Disks are in boot order.
	Disks []Disk
	NICs  []NIC
	// Netboot puts the first NIC before the disks in the boot order.
	Netboot bool
	// Kernel, if set, is booted directly, with Initrd and the arguments in Append.
	Kernel, Initrd, Append string
	// Clock is the hardware clock's time at power-on. The zero value means the real time.
	Clock time.Time
	// Args are additional arguments for QEMU.
	Args []string
	// Dir is the VM's private directory, for the QMP socket and the UEFI variables. Its path must be short enough for a socket.
	Dir string
	// Console receives the first serial port's output, over all starts.
	Console Console

	mu      sync.Mutex
	process *process
}

// NIC is a network interface that connects to a listening Unix socket.
type NIC struct{ MAC, Socket string }

// process is one QEMU process.
type process struct {
	kill  context.CancelFunc
	stdin io.Writer
	done  chan struct{}
	err   error
}

// Start powers the VM on. It runs until ctx is done, it is powered off, or this process exits.
func (vm *VM) Start(ctx context.Context) error {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	if vm.process != nil && vm.process.isRunning() {
		return fmt.Errorf("start %s: the VM is already running", vm.Name)
	}
	args, err := vm.buildCommandLine()
	if err != nil {
		return fmt.Errorf("start %s: %w", vm.Name, err)
	}
	ctx, kill := context.WithCancel(ctx)
	proc := &process{kill: kill, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(proc.done)
		defer kill()
		// Linux sends Pdeathsig when the thread that started the child exits, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &vm.Console, &stderr, newProcessAttributes()
		var err error
		if proc.stdin, err = cmd.StdinPipe(); err == nil {
			err = cmd.Start()
		}
		started <- err
		if err != nil {
			return
		}
		if err := cmd.Wait(); err != nil && ctx.Err() == nil {
			proc.err = fmt.Errorf("QEMU of %s: %w: %s", vm.Name, err, strings.TrimSpace(stderr.String()))
		}
		vm.Console.flushLine()
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", vm.Name, err)
	}
	vm.process = proc
	return nil
}

func (proc *process) isRunning() bool {
	select {
	case <-proc.done:
		return false
	default:
		return true
	}
}

func (vm *VM) getProcess() *process {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	return vm.process
}

// Wait returns once the VM is off. The error is nil unless QEMU itself failed.
func (vm *VM) Wait() error {
	proc := vm.getProcess()
	if proc == nil {
		return nil
	}
	<-proc.done
	return proc.err
}

// Kill terminates QEMU immediately, which simulates a power failure. The guest loses all data not yet written to its disks.
func (vm *VM) Kill() {
	if proc := vm.getProcess(); proc != nil {
		proc.kill()
		<-proc.done
	}
}

// PowerOff sends an ACPI power button event and waits for the guest to shut down.
func (vm *VM) PowerOff(ctx context.Context) error {
	if err := vm.runMonitorCommand("system_powerdown"); err != nil {
		return err
	}
	proc := vm.getProcess()
	select {
	case <-proc.done:
		return proc.err
	case <-ctx.Done():
		return fmt.Errorf("power %s off: %w", vm.Name, context.Cause(ctx))
	}
}

// Reset performs a hard reset.
func (vm *VM) Reset() error { return vm.runMonitorCommand("system_reset") }

// WriteConsole sends text to the serial console.
func (vm *VM) WriteConsole(text string) error {
	proc := vm.getProcess()
	if proc == nil {
		return errors.New(vm.Name + " was never started")
	}
	_, err := io.WriteString(proc.stdin, text)
	return err
}

// CreateBlankDisk creates a sparse, empty disk of size bytes in the VM's directory.
func (vm *VM) CreateBlankDisk(size int64) (Disk, error) {
	f, err := os.CreateTemp(vm.Dir, "*.raw")
	if err != nil {
		return Disk{}, fmt.Errorf("create a disk for %s: %w", vm.Name, err)
	}
	return Disk{Path: f.Name()}, errors.Join(f.Truncate(size), f.Close())
}

func (vm *VM) getMonitorSocketPath() string { return filepath.Join(vm.Dir, "qmp") }
