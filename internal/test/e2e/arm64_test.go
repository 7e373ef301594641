//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

func TestArm64(t *testing.T) {
	artifacts := t.TempDir()
	c := newCluster(t, `
name: arm
kubernetes: 1.37.2
artifacts: {directory: `+artifacts+`}
machine: {arch: arm64}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11}
`)
	c.Timeout = 30 * time.Minute
	// The lab directory is shared, so the helper is built into a directory of symlinks to its files.
	binaries.Run(t, "cp", "--recursive", "--symbolic-link", binaries.ArchDir(t, "arm64")+"/.", artifacts)
	build := exec.CommandContext(c.Ctx, "go", "-C", binaries.RepositoryRoot(t), "build", "-o", artifacts, "./cmd/kubekiln-node")
	build.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	c.runCommand(build)

	image := c.WriteImage("cp1", "qcow2", "--checksums=false")
	vm := c.AddVM("cp1")
	vm.CPUs, vm.Disks = 2, []qemu.Disk{c.CopyDisk(vm, image)}
	c.Start(vm)
	if arch := c.WaitReady(1)[0].Status.NodeInfo.Architecture; arch != "arm64" {
		t.Errorf("the node's architecture is %s, expected arm64", arch)
	}
}
