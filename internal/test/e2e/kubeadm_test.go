//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/kubeadm"
)

// TestKubeadm has kubeadm init and kubeadm join form a cluster from the export. From kubekiln, the
// machines get nothing else; the administrator's kubeconfig works because the CA is the same.
func TestKubeadm(t *testing.T) {
	c := newCluster(t, `
name: exported
kubernetes: 1.37.2
network: {services: 10.152.184.0/24}
controlPlane:
  timeout: 10m
  scheduler: {topolvm: true}
  apiServer: {port: 7443}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11, mac: 52:54:00:12:34:11}
  - {name: w1, address: 192.0.2.21, mac: 52:54:00:12:34:21, labels: {rack: "010"}}
`, withTwoCPUs)
	cp1 := bootKubeadm(c, "cp1", "init", "10.244.0.0/24")
	w1 := bootKubeadm(c, "w1", "join", "10.244.1.0/24")
	c.Expect(cp1, "kubeadm is done")
	c.Expect(w1, "kubeadm is done")
	c.WaitReady(2)
	c.WaitPods()
	actual := c.RunKubectl("get", "node/w1", "service/kubernetes", "-o", "jsonpath={.items[0].metadata.labels.rack} {.items[1].spec.clusterIP}")
	if expected := "010 10.152.184.1"; actual != expected {
		t.Errorf("the label and the API's Service address are %q, expected %q", actual, expected)
	}
}

// bootKubeadm starts a Debian server whose cloud-init installs the node's export and runs kubeadm.
func bootKubeadm(c *testCluster, node, verb, pods string) *qemu.VM {
	type file struct {
		Path     string `json:"path"`
		Content  []byte `json:"content"`
		Encoding string `json:"encoding"`
	}
	network := fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
		{"type": "ptp", "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}`, pods)
	files := []file{{"/etc/cni/net.d/10-pods.conflist", network, "b64"}}
	tree := filepath.Join(c.Dir, node)
	c.RunKubekiln("export", "kubeadm", c.File, "--node", node, "--out", tree)
	c.Must(filepath.WalkDir(tree, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			files = append(files, file{strings.TrimPrefix(path, tree), content, "b64"})
		}
		return err
	}))
	// The VM may have less than the two CPUs and the memory that kubeadm requires.
	command := fmt.Sprintf("exec >/dev/console 2>&1; kubeadm %s --config /etc/kubernetes/kubeadm.yaml --ignore-preflight-errors NumCPU,Mem "+
		"&& echo kubeadm is done || echo kubekiln: stopped: kubeadm failed", verb)
	config, err := yaml.Marshal(map[string]any{"hostname": node, "write_files": files, "runcmd": []string{command}})
	c.Must(err)

	dir := c.t.TempDir()
	c.Must(os.WriteFile(filepath.Join(dir, "user-data"), append([]byte("#cloud-config\n"), config...), 0o600))
	c.Must(os.WriteFile(filepath.Join(dir, "meta-data"), []byte("instance-id: "+node+"\n"), 0o600))
	seed, disk := filepath.Join(dir, "seed.iso"), filepath.Join(dir, "disk.qcow2")
	binaries.Run(c.t, "xorriso", "-as", "mkisofs", "-quiet", "-V", "cidata", "-R", "-o", seed, filepath.Join(dir, "user-data"), filepath.Join(dir, "meta-data"))
	binaries.Run(c.t, "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", kubeadm.BuildDisk(c.t), disk)
	vm := c.AddVM(node)
	vm.Disks = []qemu.Disk{{Path: disk, Format: "qcow2"}, {Path: seed, Bus: qemu.CD}}
	c.Start(vm)
	return vm
}
