package prepare

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// selectAddresses returns the node's address in each IP family, or an error that names the missing address.
func selectAddresses(n *config.Node, assigned []netip.Addr) ([]netip.Addr, error) {
	for _, listed := range n.Addresses {
		if !slices.Contains(assigned, listed) {
			return nil, fmt.Errorf("the cluster file lists %s, and the machine has %v", listed, assigned)
		}
	}
	if len(n.Addresses) > 0 {
		return n.Addresses, nil
	}
	var selected []netip.Addr
	for _, family := range n.ServiceRanges {
		ranges := slices.DeleteFunc(slices.Clone(n.NodeRanges), func(r netip.Prefix) bool {
			return r.Addr().Is4() != family.Addr().Is4()
		})
		i := slices.IndexFunc(assigned, func(ip netip.Addr) bool {
			return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(ip) })
		})
		switch {
		case i >= 0:
			selected = append(selected, assigned[i])
		case len(ranges) > 0 || len(selected) == 0:
			return nil, fmt.Errorf("network.nodes requires an address in %v, and the machine has %v", ranges, assigned)
		}
	}
	return selected, nil
}
