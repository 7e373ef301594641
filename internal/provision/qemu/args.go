package qemu

import (
	"cmp"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
)

// archConfig contains QEMU's names for the target, machine type and CPU model of one architecture.
type archConfig struct{ target, machine, emulatedCPU string }

// The emulated CPUs are basic models: TCG runs vector and pointer-authentication instructions more
// slowly than the scalar code that guest binaries fall back to.
var archConfigs = map[string]archConfig{
	"amd64": {"x86_64", "q35", "qemu64,+rdrand"},
	"arm64": {"aarch64", "virt", "cortex-a72"},
}

// CheckInstalled returns an error if the QEMU binary for arch is not in PATH.
func CheckInstalled(arch string) error {
	if _, err := exec.LookPath(archConfigs[arch].getBinaryName()); err != nil {
		return fmt.Errorf("%w: install QEMU 7.2 or later (on Debian, qemu-system-x86 or qemu-system-arm)", err)
	}
	return nil
}

func (arch archConfig) getBinaryName() string { return "qemu-system-" + arch.target }

func (vm *VM) buildCommandLine() ([]string, error) {
	arch, ok := archConfigs[vm.Arch]
	if !ok {
		return nil, fmt.Errorf("no QEMU machine for the architecture %q", vm.Arch)
	}
	accel, cpu, machine := string(vm.Accel), "host", arch.machine
	if cmp.Or(vm.Accel, TCG) == TCG {
		// A control plane's boot overflows QEMU's default cache of 1 GiB for translated code, and all code is then translated again.
		cacheSize := min(max(vm.Memory/2, 1024), 2048)
		accel, cpu = "tcg,thread=multi,tb-size="+strconv.Itoa(cacheSize), arch.emulatedCPU
	}
	if vm.Arch == "arm64" {
		machine += ",gic-version=max"
	}
	if vm.Netboot {
		// The BIOS then shows its boot ROM's messages on the serial port.
		machine += ",graphics=off"
	}
	args := []string{
		arch.getBinaryName(), "-name", escapeOption(vm.Name), "-nodefaults", "-no-user-config", "-display", "none",
		"-machine", machine, "-accel", accel, "-cpu", cpu, "-smp", strconv.Itoa(vm.CPUs), "-m", strconv.Itoa(vm.Memory),
		"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
		"-qmp", "unix:" + escapeOption(vm.getMonitorSocketPath()) + ",server=on,wait=off",
		"-device", "virtio-rng-pci",
	}
	if vm.Firmware == UEFI || vm.Arch == "arm64" && vm.Kernel == "" {
		flash, err := vm.buildFlashArgs(arch)
		if err != nil {
			return nil, err
		}
		args = append(args, flash...)
	}
	for i, d := range vm.Disks {
		args = append(args, d.buildArgs(i, vm.Arch)...)
	}
	for i, nic := range vm.NICs {
		boot := "romfile="
		if vm.Netboot && i == 0 {
			boot = "bootindex=0"
			if vm.Firmware == UEFI {
				// Without the NIC's ROM, which is iPXE, the firmware's built-in network boot runs.
				boot += ",romfile="
			}
		}
		args = append(args,
			"-netdev", fmt.Sprintf("stream,id=net%d,server=off,addr.type=unix,addr.path=%s", i, escapeOption(nic.Socket)),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=net%d,mac=%s,%s", i, nic.MAC, boot))
	}
	if vm.Kernel != "" {
		args = append(args, "-kernel", vm.Kernel, "-append", vm.Append)
	}
	if vm.Initrd != "" {
		args = append(args, "-initrd", vm.Initrd)
	}
	if !vm.Clock.IsZero() {
		args = append(args, "-rtc", "base="+vm.Clock.UTC().Format("2006-01-02T15:04:05"))
	}
	return append(args, vm.Args...), nil
}

// escapeOption escapes the commas in value for use in one of QEMU's comma-separated options.
func escapeOption(value string) string { return strings.ReplaceAll(value, ",", ",,") }
