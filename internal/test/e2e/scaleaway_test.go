//go:build e2e

package e2e

import (
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// TestScaleAway partitions an unnamed and a named worker. Only the first is removed, and it registers again automatically.
func TestScaleAway(t *testing.T) {
	c := newContainers(t, `
name: scale
kubernetes: 1.37.2
roles:
  pool: {labels: {kubekiln.io/remove-after: 15s}}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: w1, role: worker, address: 192.0.2.21/24}
`)
	cp, named, unnamed := c.Boot("cp1"), c.Boot("w1"), c.Boot("roles/pool")
	c.WaitReady(3)
	named.SetPartitioned(true)
	unnamed.SetPartitioned(true)
	c.Expect(cp, testutil.EventPattern(console.NodeRemoved, " pool-"))
	if nodes := c.RunKubectl("get", "nodes", "-o", "name"); nodes != "node/cp1\nnode/w1\n" {
		t.Errorf("the nodes are\n%s", nodes)
	}
	unnamed.SetPartitioned(false)
	c.Expect(unnamed, testutil.EventPattern(console.NodeReregistering))
	c.WaitReady(2)
}
