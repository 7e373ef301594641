package localcluster

import (
	"fmt"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestNetworkLayout(t *testing.T) {
	for _, test := range []struct{ name, text, routers, leases, balancer string }{
		{
			name:    "an address without a prefix is assigned by DHCP",
			text:    "nodes: [{name: cp1, role: control-plane, address: 192.0.2.1}, {name: w1, role: worker}]",
			routers: "[192.0.2.2/24]", leases: "[[192.0.2.1] [192.0.2.254]]",
		},
		{
			name: "the gateway routes, and the pool avoids declared addresses",
			text: "vip: 192.0.2.253\nnetwork: {gateway: 192.0.2.100}\n" +
				"nodes: [{name: cp1, role: control-plane, address: 192.0.2.254/24}, {name: w1, role: worker}]",
			routers: "[192.0.2.100/24]", leases: "[[192.0.2.252] [192.0.2.251]]",
		},
		{
			name:    "an endpoint's name resolves to the router",
			text:    "endpoint: api.example.com:443\nnodes: [{name: cp1, role: control-plane, address: 192.0.2.11}]",
			routers: "[192.0.2.1/24]", leases: "[[192.0.2.11]]", balancer: "192.0.2.1:443",
		},
		{
			name:    "an endpoint that is a node needs no load balancer",
			text:    "endpoint: 192.0.2.11:6443\nnodes: [{name: cp1, role: control-plane, address: 192.0.2.11}]",
			routers: "[192.0.2.1/24]", leases: "[[192.0.2.11]]",
		},
		{
			name: "each family has a pool",
			text: "network: {nodes: [192.0.2.0/28, '2001:db8::/64'], pods: [10.244.0.0/16, 'fd00:244::/56'], services: [10.96.0.0/12, 'fd00:96::/108']}\n" +
				"nodes: [{name: cp1, role: control-plane, address: [192.0.2.11, '2001:db8::11']}, {name: w1, role: worker}]",
			routers: "[192.0.2.1/28 2001:db8::1/64]", leases: "[[192.0.2.11 2001:db8::11] [192.0.2.14 2001:db8::fe]]",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			c, err := cluster.Parse("cluster.yaml", []byte("name: test\nkubernetes: 1.37.2\n"+test.text))
			testutil.NoError(t, err)
			layout := newNetworkLayout(c)
			var leases []string
			for _, n := range c.Nodes {
				ips, err := layout.allocateLeases(n.Addresses)
				testutil.NoError(t, err)
				leases = append(leases, fmt.Sprint(ips))
			}
			balancer, _ := layout.loadBalancer.MarshalText()
			if fmt.Sprint(layout.Routers) != test.routers || fmt.Sprint(leases) != test.leases || string(balancer) != test.balancer {
				t.Errorf("routers %v, leases %v, balancer %q; expected %+v", layout.Routers, leases, balancer, test)
			}
		})
	}
}
