package qemu

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"time"
)

// Accel is a QEMU accelerator. The zero value means TCG.
type Accel string

// The accelerators. TCG emulates, and works everywhere. Auto selects the result of ProbeAccel.
const (
	Auto Accel = "auto"
	TCG  Accel = "tcg"
	KVM  Accel = "kvm"
	HVF  Accel = "hvf"
	WHPX Accel = "whpx"
)

// AccelVariable names the environment variable that sets the default accelerator.
const AccelVariable = "KUBEKILN_ACCEL"

// ParseAccel parses an accelerator's name. The empty string means Auto.
func ParseAccel(name string) (Accel, error) {
	switch a := Accel(name); a {
	case "":
		return Auto, nil
	case Auto, TCG, KVM, HVF, WHPX:
		return a, nil
	}
	return "", fmt.Errorf("unknown accelerator %q: use auto, kvm, hvf, whpx or tcg", name)
}

// probeTimeout is several times what a kernel needs to start on working hardware acceleration.
const probeTimeout = 4 * time.Second

// ProbeAccel returns the host's hardware accelerator if it boots kernel, and TCG otherwise.
// Under nested virtualisation, /dev/kvm can open and then hang every guest.
func ProbeAccel(ctx context.Context, arch string, kernel []byte) (Accel, error) {
	native := map[string]Accel{"linux": KVM, "darwin": HVF, "windows": WHPX}[runtime.GOOS]
	if native == "" || arch != runtime.GOARCH {
		return TCG, nil
	}
	if ok, err := canBootKernel(ctx, native, arch, kernel, probeTimeout); !ok {
		return TCG, err
	}
	return native, nil
}

// canBootKernel reports whether kernel reaches the attempt to mount its root filesystem within timeout.
func canBootKernel(ctx context.Context, accel Accel, arch string, kernel []byte, timeout time.Duration) (bool, error) {
	dir, err := os.MkdirTemp("", "kubekiln-")
	if err != nil {
		return false, fmt.Errorf("test %s: %w", accel, err)
	}
	defer os.RemoveAll(dir)
	vm := &VM{
		Name: "probe", Arch: arch, Accel: accel, CPUs: 2, Memory: 512, Dir: dir,
		Kernel: filepath.Join(dir, "kernel"), Append: "quiet console=ttyS0 console=ttyAMA0",
	}
	if err := os.WriteFile(vm.Kernel, kernel, 0o600); err != nil {
		return false, fmt.Errorf("test %s: %w", accel, err)
	}
	timeoutCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := vm.Start(timeoutCtx); err != nil {
		return false, err
	}
	defer vm.Kill()
	go func() {
		_ = vm.Wait() // If QEMU rejects the accelerator, the result is false, not an error.
		cancel()
	}()
	match, _ := vm.Console.Expect(timeoutCtx, regexp.MustCompile(`Unable to mount root fs`))
	return match != nil, context.Cause(ctx)
}
