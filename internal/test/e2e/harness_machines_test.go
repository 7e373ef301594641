//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/provision/localcluster"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/provision/vnet"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
)

// A target is a node's name, or roles/<role> for an unnamed machine.
const rolePrefix = "roles/"

// WriteImage writes a target's image with the command line and returns its path.
func (c *testCluster) WriteImage(target, format string, flags ...string) string {
	c.t.Helper()
	flag, name, dir := "--node", target, filepath.Join("nodes", target)
	if role, ok := strings.CutPrefix(target, rolePrefix); ok {
		flag, name, dir = "--role", role, target
	}
	c.RunKubekiln(append([]string{"image", c.File, flag, name, "--format", format, "--out", c.Out}, flags...)...)
	files := map[string]string{"raw": "disk.raw", "qcow2": "disk.qcow2", "iso": "boot.iso", "seed": "seed.iso", "pxe": "pxe"}
	return filepath.Join(c.Out, dir, files[format])
}

// AddVM connects a new machine for target to the network. It is powered off and has no disks.
func (c *testCluster) AddVM(target string) *qemu.VM {
	c.t.Helper()
	var node *cluster.Node
	if role, ok := strings.CutPrefix(target, rolePrefix); ok {
		node = &cluster.Node{Name: fmt.Sprint(role, "-vm", len(c.localCluster.Machines())), Machine: c.Spec.Roles[role]}
	} else if i := slices.IndexFunc(c.Spec.Nodes, func(n cluster.Node) bool { return n.Name == target }); i >= 0 {
		node = &c.Spec.Nodes[i]
	} else {
		c.t.Fatalf("the cluster file has no node %s", target)
	}
	m, err := c.localCluster.AddMachine(node)
	c.Must(err)
	return m.VM
}

// CopyDisk returns an enlarged copy of a raw or qcow2 image, owned by vm.
func (c *testCluster) CopyDisk(vm *qemu.VM, image string) qemu.Disk {
	c.t.Helper()
	disk, err := vm.CreateBlankDisk(0)
	c.Must(err)
	disk.Format = strings.TrimPrefix(filepath.Ext(image), ".")
	binaries.Run(c.t, "cp", image, disk.Path)
	binaries.Run(c.t, "qemu-img", "resize", "-f", disk.Format, disk.Path, fmt.Sprint(localcluster.DiskSize))
	return disk
}

// Boot starts a machine from the target's image of the base OS.
func (c *testCluster) Boot(target string) *qemu.VM {
	c.t.Helper()
	image := c.WriteImage(target, "qcow2", "--checksums=false")
	vm := c.AddVM(target)
	vm.Disks = []qemu.Disk{c.CopyDisk(vm, image)}
	c.Start(vm)
	return vm
}

// Start powers a machine on, for the first time or again.
func (c *testCluster) Start(vm *qemu.VM) {
	c.t.Helper()
	c.API()
	if vm.Accel == "" {
		vm.Accel = c.selectAccelerator(vm.Arch)
	}
	c.Must(vm.Start(c.t.Context()))
	c.Logf("started %s", vm.Name)
	go func() {
		if err := vm.Wait(); err != nil {
			c.abort(err)
		}
	}()
}

// acceleratorCache caches the accelerator of each architecture.
var acceleratorCache = map[string]qemu.Accel{}

func (c *testCluster) selectAccelerator(arch string) qemu.Accel {
	c.t.Helper()
	accel, err := qemu.ParseAccel(os.Getenv(qemu.AccelVariable))
	c.Must(err)
	if accel != qemu.Auto {
		return accel
	}
	if acceleratorCache[arch] == "" {
		kernel, err := os.ReadFile(filepath.Join(debian.Root(c.t), "vmlinuz"))
		c.Must(err)
		acceleratorCache[arch], err = qemu.ProbeAccel(c.Ctx, arch, kernel)
		c.Must(err)
	}
	return acceleratorCache[arch]
}

// Expect waits for a console line after that of the previous Expect, and returns the submatches.
func (c *testCluster) Expect(vm *qemu.VM, pattern string) (match []string) {
	c.t.Helper()
	c.waitWithTimeout(fmt.Sprintf("%s to print %q", vm.Name, pattern), func(ctx context.Context) (err error) {
		match, err = vm.Console.Expect(ctx, regexp.MustCompile(pattern))
		return err
	})
	return match
}

// Partition disconnects vm from the network, or reconnects it if isPartitioned is false.
func (c *testCluster) Partition(vm *qemu.VM, isPartitioned bool) {
	c.FindPort(vm).SetPartitioned(isPartitioned)
}

// FindPort returns the switch port of a machine.
func (c *testCluster) FindPort(vm *qemu.VM) *vnet.Port {
	machines := c.localCluster.Machines()
	return machines[slices.IndexFunc(machines, func(m *localcluster.Machine) bool { return m.VM == vm })].Port
}

// Listen accepts the guests' connections to an address and port that none of them has.
func (c *testCluster) Listen(address string) net.Listener {
	c.t.Helper()
	l, err := c.Net.Listen(netip.MustParseAddrPort(address))
	c.Must(err)
	return l
}

// Serve handles the guests' HTTP requests to an address and port.
func (c *testCluster) Serve(address string, handler http.Handler) {
	c.t.Helper()
	go http.Serve(c.Listen(address), handler) //nolint:errcheck // It ends with the network.
}

// ForwardToLoopback forwards the guests' connections to address to a server on loopback.
func (c *testCluster) ForwardToLoopback(address, loopback string) {
	c.t.Helper()
	c.Net.Forward(c.Listen(address), new(net.Dialer).DialContext, func() []string { return []string{loopback} })
}
