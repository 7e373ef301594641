//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
)

const (
	singleControlPlaneSpec = `
name: failover
kubernetes: 1.37.2
network: {nodes: 192.0.2.0/24, gateway: 192.0.2.1}
nodes:
  - {name: w1, role: worker, address: 192.0.2.21/24}
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
`
	threeControlPlanesSpec = singleControlPlaneSpec + `  - {name: cp2, role: control-plane, address: 192.0.2.12/24}
  - {name: cp3, role: control-plane, address: 192.0.2.13/24}
`
)

// TestFailover cuts the power of the control plane that a worker is using, for each method of reaching the API.
func TestFailover(t *testing.T) {
	t.Run("vip", func(t *testing.T) {
		c := newContainers(t, threeControlPlanesSpec+"vip: 192.0.2.10\n")
		c.APIServers = func() []string { return []string{"192.0.2.10:6443"} }
		servers := []*nspawn.Machine{c.Boot("cp1"), c.Boot("cp2"), c.Boot("cp3")}
		c.Boot("w1")
		c.RunKubekiln("wait", c.File)
		c.RunKubectl("-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout=3m")
		dnsNodes := strings.Fields(c.RunKubectl("-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-dns", "-o", "jsonpath={..nodeName}"))
		if len(dnsNodes) != 2 || dnsNodes[0] == dnsNodes[1] {
			t.Errorf("CoreDNS runs on %v, expected two distinct nodes", dnsNodes)
		}
		var holders []*nspawn.Machine
		c.WaitUntil("one holder of the VIP", func() error {
			holders = slices.DeleteFunc(slices.Clone(servers), func(m *nspawn.Machine) bool { return !strings.Contains(m.Run("ip address"), "192.0.2.10/") })
			if len(holders) != 1 {
				return fmt.Errorf("%d machines have the VIP", len(holders))
			}
			return nil
		})
		c.verifyFailover(holders[0])
	})

	t.Run("endpoint", func(t *testing.T) {
		c := newContainers(t, threeControlPlanesSpec+"endpoint: 192.0.2.1:8443\n")
		c.Net.Forward(c.Segment.Listen("192.0.2.1:8443"), c.Segment.Dial, c.APIServers)
		servers := []*nspawn.Machine{c.Boot("cp1"), c.Boot("cp2"), c.Boot("cp3")}
		c.Boot("w1")
		c.RunKubekiln("wait", c.File)
		// The load balancer uses one backend, and does not close its connections when that backend fails.
		c.verifyFailover(slices.MaxFunc(servers, func(a, b *nspawn.Machine) int {
			const fromBalancer = "ss -Htn state established '( sport = :6443 and dst 192.0.2.1 )'"
			return len(a.Run(fromBalancer)) - len(b.Run(fromBalancer))
		}))
	})

	// The worker is built while there is one control plane, so it must discover the others.
	t.Run("neither", func(t *testing.T) {
		c := newContainers(t, singleControlPlaneSpec)
		cp1, w1 := c.Boot("cp1"), c.AddContainer("w1")
		old := filepath.Join(c.Dir, "old.ign")
		binaries.Run(t, "cp", w1.Config, old)
		w1.Config = old
		c.WaitReady(1)
		output, err := c.NewCommand("wait", c.File, "--timeout", "5s").CombinedOutput()
		if err == nil || !strings.Contains(string(output), "is not ready after 5s:\n  w1: has not reached the API") {
			t.Errorf("without the worker, wait ended with %v:\n%s", err, output)
		}
		w1.Start()
		c.RunKubekiln("wait", c.File)

		c.WriteClusterFile(threeControlPlanesSpec)
		c.Build()
		nspawn.PowerOff(cp1)
		cp1.Start()
		c.Boot("cp2")
		c.Boot("cp3")
		c.RunKubekiln("wait", c.File)
		c.WaitUntil("the worker to list three API servers", func() error {
			if hosts := w1.Run("cat /etc/hosts"); strings.Count(hosts, cluster.APIHostName) != 3 {
				return errors.New(hosts)
			}
			return nil
		})
		c.verifyFailover(cp1)

		nspawn.PowerOff(w1)
		w1.Start()
		c.waitForHeartbeat("w1", time.Now())
		c.WaitPods()
	})
}

// verifyFailover kills a control plane, and checks that w1 keeps running and that a new worker can join.
func (c *containerCluster) verifyFailover(failedNode *nspawn.Machine) {
	c.t.Helper()
	nspawn.PowerOff(failedNode)
	killTime := time.Now()
	c.Logf("killed %s", failedNode.Name)
	c.Boot("roles/worker")
	c.waitForHeartbeat("w1", killTime)

	// Until each API server has stopped using the killed etcd member, some requests fail.
	c.WaitUntil("the killed node's removal", func() error {
		if err := c.API().Nodes().Delete(c.Ctx, failedNode.Name); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	c.WaitReady(4)
	c.RunSmokeTest()
}

// waitForHeartbeat waits until a node's kubelet has reached the API after a given time.
func (c *containerCluster) waitForHeartbeat(node string, after time.Time) {
	c.t.Helper()
	c.WaitUntil("a heartbeat of "+node, func() error {
		lease, err := c.API().Leases("kube-node-lease").Get(c.Ctx, node)
		if err != nil {
			return err
		}
		if lease.Spec.RenewTime.Time.Before(after) {
			return fmt.Errorf("the last heartbeat was at %s", lease.Spec.RenewTime)
		}
		c.Logf("%s sent a heartbeat after %s", node, lease.Spec.RenewTime.Sub(after).Round(time.Second))
		return nil
	})
}
