//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const (
	bucketAddress = "192.0.2.51:80"
	cloudCluster  = `
name: cloud
kubernetes: 1.37.2
machine: {platform: aws}
roles:
  ec2: {os: debian}
  nova: {os: debian, platform: openstack, configURL: "http://` + bucketAddress + `"}
  generic: {platform: openstack, configURL: "http://` + bucketAddress + `"}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11}
`
)

// testCloud is a cluster whose machines are configured only through the metadata service and a bucket.
type testCloud struct {
	*testCluster
	service  mockMetadataService
	tampered atomic.Bool
}

// TestCloud passes the user data that build wrote to cloud-init's Ec2 and OpenStack sources and to the generic image.
func TestCloud(t *testing.T) {
	c := &testCloud{testCluster: newCluster(t, cloudCluster+formatStockSources(binaries.Dir(t)))}
	if !runInIsolatedNamespace(t, func() { debian.BuildStockVM(t); c.RunKubekiln("base", c.File) }) {
		return
	}
	c.Logf("%s", c.RunKubekiln("build", c.File, "--out", c.Out))
	c.Serve("169.254.169.254:80", &c.service)
	mirror := http.NewServeMux()
	mirror.Handle("/", http.FileServer(http.Dir(binaries.Dir(t))))
	mirror.Handle("/kubekiln-node", http.FileServer(http.Dir(filepath.Join(c.Out, project.ArtifactsDir))))
	c.Serve(mirrorAddress, mirror)
	c.Serve(bucketAddress, http.HandlerFunc(c.serveBucket))

	cp := c.addGenericVM("cp1", "nodes/cp1")
	c.launchInstance(cp, newEC2Metadata("i-01", "ip-192-0-2-11.internal", c.readOutputFile("nodes/cp1", project.IgnitionFile)))
	ec2 := c.AddStockVM("roles/ec2")
	ec2.Append += " ds=Ec2"
	ec2.Args = []string{"-uuid", "ec200000-0000-0000-0000-000000000002"}
	c.launchInstance(ec2, newEC2Metadata("i-02", "ip-ec2.internal", c.readOutputFile("roles/ec2", project.UserDataFile)))
	c.waitForNode("cp1", "aws:///eu-west-1a/i-01")
	c.waitForNode("ip-ec2.internal", "aws:///eu-west-1a/i-02")
	ec2.Kill()

	c.tampered.Store(true)
	generic, nova := c.addGenericVM("roles/generic", "roles/generic"), c.AddStockVM("roles/nova")
	nova.Append += " ds=OpenStack"
	nova.Args = []string{"-smbios", "type=1,product=OpenStack Nova"}
	c.launchInstance(generic, newNovaMetadata("uuid-3", "generic-1", c.readOutputFile("roles/generic", project.IgnitionFile)))
	c.launchInstance(nova, newNovaMetadata("uuid-4", "nova-1", c.readOutputFile("roles/nova", project.UserDataFile)))
	c.Expect(generic, "hash verification failed")
	c.Expect(nova, testutil.EventPattern(console.UserDataChecksumMismatch))
	c.tampered.Store(false)
	c.waitForNode("generic-1", "openstack:///uuid-3")
	c.waitForNode("nova-1", "openstack:///uuid-4")
	nova.Kill()

	// The image persists its config, so a later boot needs neither the service nor the bucket.
	before := c.waitForNode("generic-1", "openstack:///uuid-3").Status.NodeInfo.BootID
	c.service.machines.Clear()
	c.tampered.Store(true)
	c.Must(generic.PowerOff(c.Ctx))
	c.Start(generic)
	c.WaitUntil("generic-1 to reboot", func() error {
		node, err := c.API().Nodes().Get(c.Ctx, "generic-1")
		if err == nil && node.Status.NodeInfo.BootID == before {
			return errors.New("the node still reports the previous boot ID")
		}
		return err
	})
}

func (c *testCloud) readOutputFile(dir, file string) []byte {
	c.t.Helper()
	data, err := os.ReadFile(filepath.Join(c.Out, dir, file))
	c.Must(err)
	return data
}

func (c *testCloud) serveBucket(w http.ResponseWriter, r *http.Request) {
	config, err := os.ReadFile(filepath.Join(c.Out, project.ConfigsDir, filepath.Base(r.URL.Path)))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if c.tampered.Load() {
		config = bytes.Replace(config, []byte("Description=K"), []byte("Description=k"), 1)
	}
	_, _ = w.Write(config)
}

// addGenericVM adds a machine whose disk is the image without a config.
func (c *testCloud) addGenericVM(target, dir string) *qemu.VM {
	c.t.Helper()
	c.WriteImage(target, "qcow2", "--generic", "--checksums=false")
	vm := c.AddVM(target)
	vm.Disks = []qemu.Disk{c.CopyDisk(vm, filepath.Join(c.Out, dir, "generic.qcow2"))}
	return vm
}

// launchInstance starts a machine, with its files on the metadata service.
func (c *testCloud) launchInstance(vm *qemu.VM, files metadataTree) {
	c.t.Helper()
	for _, m := range c.localCluster.Machines() {
		if m.VM == vm {
			c.service.machines.Store(m.Leases[0].String(), files)
		}
	}
	c.Start(vm)
}

func (c *testCloud) waitForNode(name, providerID string) (node *corev1.Node) {
	c.t.Helper()
	c.WaitUntil(name+" to be Ready", func() (err error) {
		if node, err = c.API().Nodes().Get(c.Ctx, name); err != nil {
			return err
		}
		if ready, reason := kubeobject.IsNodeReady(node); !ready {
			return errors.New(reason)
		}
		return nil
	})
	if node.Spec.ProviderID != providerID {
		c.t.Errorf("%s has the provider ID %q, expected %q", name, node.Spec.ProviderID, providerID)
	}
	return node
}
