//go:build lab

package qemu

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// TestQEMUAcceptsEveryDevice starts QEMU with the CPUs stopped, so no guest runs.
func TestQEMUAcceptsEveryDevice(t *testing.T) {
	for arch := range archConfigs {
		vm := &VM{
			Name: "a,b", Arch: arch, Firmware: UEFI, CPUs: 1, Memory: 128, Netboot: true, Clock: time.Now().AddDate(1, 0, 0),
			Dir: filepath.Join(t.TempDir(), "a,b"), Args: []string{"-S"},
		}
		testutil.NoError(t, os.Mkdir(vm.Dir, 0o700))
		for _, bus := range []Bus{Virtio, CD, USB} {
			disk, err := vm.CreateBlankDisk(1 << 20)
			testutil.NoError(t, err)
			disk.Bus, disk.Serial = bus, "S,1"
			vm.Disks = append(vm.Disks, disk)
		}
		listener, err := net.Listen("unix", filepath.Join(vm.Dir, "socket"))
		testutil.NoError(t, err)
		defer listener.Close()
		vm.NICs = []NIC{{"52:54:00:12:34:56", listener.Addr().String()}}
		for range 2 {
			testutil.NoError(t, vm.Start(t.Context()))
			testutil.NoError(t, retry.Policy{Backoff: retry.Constant(10 * time.Millisecond)}.Do(t.Context(), func() error {
				err := vm.Reset()
				if err != nil && !vm.getProcess().isRunning() {
					t.Fatal(vm.Wait())
				}
				return err
			}))
			vm.Kill()
			testutil.NoError(t, vm.Wait())
		}
	}
}

func TestWaitReturnsQEMUErrorMessage(t *testing.T) {
	vm := &VM{Name: "cp1", Arch: "amd64", CPUs: 1, Memory: 128, Dir: t.TempDir(), Disks: []Disk{{Path: "missing.raw"}}}
	testutil.NoError(t, vm.Start(t.Context()))
	if err := vm.Wait(); err == nil || !strings.Contains(err.Error(), "missing.raw") {
		t.Errorf("got %v, expected an error that names the disk", err)
	}
}
