//go:build e2e

package e2e

import "testing"

// TestContainers is the fastest end-to-end check: a control plane, a named worker and an unnamed one.
func TestContainers(t *testing.T) {
	c := newContainers(t, `
name: quick
kubernetes: 1.37.2
network: {nodes: 192.0.2.0/24, gateway: 192.0.2.1}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: w1, role: worker, address: 192.0.2.21}
`)
	for _, target := range []string{"cp1", "w1", "roles/worker"} {
		c.Boot(target)
	}
	c.WaitReady(3)
	c.WaitPods()
	c.RunSmokeTest()
}
