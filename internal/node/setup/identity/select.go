// Package identity determines which of a role's named nodes this machine is, and installs that node's identity.
package identity

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// machineAttributes contains the attributes that distinguish a machine.
type machineAttributes struct {
	// storedName is the node name that an earlier boot selected. The data on the disk belongs to that node.
	storedName string
	macs       []cluster.MAC
	addresses  []netip.Addr
	hostname   string
}

var errNoMatch = errors.New("no listed node matches this machine")

// selectIdentity returns the single entry that matches by the highest-priority criterion, and a description of that criterion.
func selectIdentity(entries []config.Identity, attributes machineAttributes) (selected config.Identity, criterion string, err error) {
	for _, rule := range []struct {
		criterion string
		matches   func(config.Identity) bool
	}{
		{"an earlier boot", func(e config.Identity) bool { return e.Name == attributes.storedName }},
		{"its MAC", func(e config.Identity) bool { return hasCommonElement(e.MACs, attributes.macs) }},
		{"its address", func(e config.Identity) bool { return hasCommonElement(e.Addresses, attributes.addresses) }},
		{"its hostname", func(e config.Identity) bool { return isSameHost(e.Name, strings.ToLower(attributes.hostname)) }},
	} {
		matching := slices.DeleteFunc(slices.Clone(entries), func(e config.Identity) bool { return !rule.matches(e) })
		if len(matching) == 1 {
			return matching[0], rule.criterion, nil
		}
		if len(matching) > 1 {
			return config.Identity{}, "", fmt.Errorf("by %s this machine matches several nodes (%s): set a unique MAC for each node in the cluster file",
				rule.criterion, joinNames(matching))
		}
	}
	return config.Identity{}, "", fmt.Errorf(
		"%w: it has MACs %v, addresses %v and hostname %q; assign one of these to one of the nodes %s in the cluster file",
		errNoMatch, attributes.macs, attributes.addresses, attributes.hostname, joinNames(entries))
}

// isSameHost reports whether two names are equal, or one is the other without its domain.
func isSameHost(a, b string) bool {
	shortA, _, _ := strings.Cut(a, ".")
	shortB, _, _ := strings.Cut(b, ".")
	return a == b || shortA == b || a == shortB
}

func hasCommonElement[T comparable](a, b []T) bool {
	return slices.ContainsFunc(a, func(item T) bool { return slices.Contains(b, item) })
}

func joinNames(entries []config.Identity) string {
	list := make([]string, len(entries))
	for i, e := range entries {
		list[i] = e.Name
	}
	return strings.Join(list, ", ")
}
