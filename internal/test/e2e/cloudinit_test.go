//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// TestCloudInit forms a cluster of stock Debian machines that are given nothing but a seed ISO.
func TestCloudInit(t *testing.T) {
	c := newCluster(t, `
name: stock
kubernetes: 1.37.2
controlPlane: {schedulable: true}
machine: {os: debian, platform: qemu}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24, mac: 52:54:00:12:34:11}
`+formatStockSources(binaries.Dir(t)))
	c.ServeImages()

	// Each machine's first copy of runc is truncated. If it were installed, no pod could start.
	runc, err := os.ReadFile(filepath.Join(binaries.Dir(t), "runc"))
	c.Must(err)
	truncated := runc[:len(runc)/2]
	var served sync.Map
	mirror := http.NewServeMux()
	files := http.FileServer(http.Dir(binaries.Dir(t)))
	mirror.Handle("/", files)
	mirror.HandleFunc("/runc", func(w http.ResponseWriter, r *http.Request) {
		machine, _, _ := net.SplitHostPort(r.RemoteAddr)
		if _, again := served.LoadOrStore(machine, true); again {
			files.ServeHTTP(w, r)
		} else {
			_, _ = w.Write(truncated)
		}
	})
	c.Serve(mirrorAddress, mirror)

	for _, vm := range []*qemu.VM{c.BootStock("cp1"), c.BootStock("roles/worker")} {
		c.Expect(vm, testutil.EventPattern(console.FetchRetrying, "http://"+mirrorAddress+"/runc", fmt.Sprintf("%x", sha256.Sum256(truncated))))
		c.Expect(vm, testutil.EventPattern(console.FetchCompleted))
	}
	for _, node := range c.WaitReady(2) {
		if !regexp.MustCompile(`^(cp1|worker-[0-9a-f]{12})$`).MatchString(node.Name) {
			t.Errorf("unexpected node name %s", node.Name)
		}
	}
	c.RunSmokeTest()
}
