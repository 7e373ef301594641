//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/images/pxe"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const pipelinesCluster = `
name: pipelines
kubernetes: 1.37.2
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24, mac: "52:54:00:12:34:11"}
  - {name: w1, role: worker, address: 192.0.2.21/24, mac: "52:54:00:12:34:21", ephemeral: true}
`

// TestPipelines boots without serve: cp1 from a real Matchbox, and w1 from its pxe directory on a web server.
func TestPipelines(t *testing.T) {
	tools := t.TempDir()
	binaries.Run(t, "go", "-C", filepath.Join(binaries.RepositoryRoot(t), "testdata", "lab", "matchbox"), "build", "-o", tools, "tool")
	h := newBootHost(t, pipelinesCluster, "--dhcp-userclass=set:ipxe,iPXE", "--dhcp-host=52:54:00:12:34:21,set:w1",
		"--dhcp-boot=tag:w1,http://192.0.2.3/"+pxe.Script,
		"--dhcp-boot=tag:!w1,tag:ipxe,http://192.0.2.2:8080/boot.ipxe",
		"--dhcp-boot=tag:!w1,tag:!ipxe,"+pxe.LoaderUEFI, "--enable-tftp", "--tftp-root="+tools)

	pxeDir := h.WriteImage("w1", "pxe")
	h.Serve("192.0.2.3:80", http.FileServer(http.Dir(pxeDir)))
	h.Must(os.Symlink(filepath.Join(pxeDir, pxe.LoaderUEFI), filepath.Join(tools, pxe.LoaderUEFI)))
	h.RunKubekiln("export", "matchbox", h.File)
	data := filepath.Join(h.Out, "matchbox")
	h.startDaemon("matchbox", h.ns.Command(filepath.Join(tools, "matchbox"), "-address=192.0.2.2:8080", "-data-path="+data, "-assets-path="+data+"/assets"))

	w1 := h.addNetbootVM("w1", qemu.BIOS)
	w1.Disks = nil
	cp1 := h.addNetbootVM("cp1", qemu.UEFI)
	h.Start(cp1)
	h.Start(w1)
	// These lines are printed by units of each node's config.
	h.Expect(w1, testutil.EventPattern(console.MachinePrepared, "w1", "192.0.2.21"))
	w1.Kill()
	h.Expect(cp1, testutil.EventPattern(console.MachinePrepared, "cp1", "192.0.2.11"))
}
