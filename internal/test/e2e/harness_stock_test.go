//go:build e2e

package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
)

// Machines with a stock OS use these addresses to download the lab's binaries and images.
const (
	mirrorAddress   = "192.0.2.50:80"
	registryAddress = "192.0.2.50:5000"
)

// formatStockSources returns the part of a cluster file that points machines at mirrorAddress and registryAddress.
func formatStockSources(artifacts string) string {
	return `
artifacts: {directory: ` + artifacts + `, mirror: "http://` + mirrorAddress + `"}
registries:
  - {host: registry.k8s.io, mirrors: "http://` + registryAddress + `"}
  - {host: registry.test, mirrors: "http://` + registryAddress + `"}
`
}

// ServeImages runs a registry with the lab's images at registryAddress.
func (c *testCluster) ServeImages() { c.Serve(registryAddress, c.newLabRegistry()) }

// newLabRegistry returns a registry that serves each of the lab's images under the path of its name.
func (c *testCluster) newLabRegistry() http.Handler {
	c.t.Helper()
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(handler)
	defer server.Close()
	archives, err := filepath.Glob(filepath.Join(binaries.Dir(c.t), "*.tar"))
	c.Must(err)
	for _, archive := range archives {
		manifest, err := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(archive) })
		c.Must(err)
		tag, err := name.NewTag(manifest[0].RepoTags[0])
		c.Must(err)
		image, err := tarball.ImageFromPath(archive, nil)
		c.Must(err)
		tag.Registry, err = name.NewRegistry(server.Listener.Addr().String())
		c.Must(err)
		c.Must(remote.Write(tag, image, remote.WithContext(c.Ctx)))
	}
	return handler
}

// AddStockVM adds a powered-off machine with stock Debian 13 on its disk.
func (c *testCluster) AddStockVM(target string) *qemu.VM {
	c.t.Helper()
	stock, vm := debian.BuildStockVM(c.t), c.AddVM(target)
	vm.Kernel, vm.Initrd, vm.Append = stock.Kernel, stock.Initrd, stock.KernelArgs
	disk := qemu.Disk{Path: filepath.Join(c.t.TempDir(), "disk.qcow2"), Format: "qcow2"}
	binaries.Run(c.t, "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", stock.Disk, disk.Path)
	vm.Disks = []qemu.Disk{disk}
	return vm
}

// BootStock starts stock Debian 13 with the target's seed ISO in its drive.
func (c *testCluster) BootStock(target string) *qemu.VM {
	c.t.Helper()
	vm := c.AddStockVM(target)
	vm.Disks = append(vm.Disks, qemu.Disk{Path: c.WriteImage(target, "seed"), Bus: qemu.CD})
	c.Start(vm)
	return vm
}
