package overlay

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/node/host"
)

// syncRoutes routes each peer's pod range into the tunnel, with a route to the peer's device, a neighbor entry for that
// device's MAC, and a forwarding entry from that MAC to the peer's address. Nothing is broadcast or learned.
func syncRoutes(device netlink.Link, local endpoint, peers []endpoint, services []netip.Prefix) error {
	index := device.Attrs().Index
	var forwarding, neighbors []netlink.Neigh
	var routes []netlink.Route
	for _, peer := range peers {
		forwarding = append(forwarding, netlink.Neigh{
			LinkIndex: index, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF, State: netlink.NUD_PERMANENT,
			IP: peer.address.AsSlice(), HardwareAddr: peer.deriveMAC(),
		})
		for _, pods := range peer.pods {
			gateway := pods.Addr().AsSlice()
			neighbors = append(neighbors, netlink.Neigh{
				LinkIndex: index, State: netlink.NUD_PERMANENT, IP: gateway, HardwareAddr: peer.deriveMAC(),
			})
			routes = append(routes, netlink.Route{
				LinkIndex: index, Protocol: unix.RTPROT_STATIC, Dst: host.ToIPNet(pods), Gw: gateway, Flags: unix.RTNH_F_ONLINK,
			})
		}
	}
	// The kernel looks for a route before kube-proxy's rules rewrite a Service's address, and a machine
	// without a gateway has none.
	for _, r := range services {
		if slices.ContainsFunc(local.pods, func(p netip.Prefix) bool { return p.Addr().Is4() == r.Addr().Is4() }) {
			routes = append(routes, netlink.Route{LinkIndex: index, Protocol: unix.RTPROT_STATIC, Dst: host.ToIPNet(r.Masked())})
		}
	}

	actualForwarding, err1 := netlink.NeighList(index, unix.AF_BRIDGE)
	actualNeighbors, err2 := netlink.NeighList(index, netlink.FAMILY_ALL)
	actualRoutes, err3 := netlink.RouteListFiltered(netlink.FAMILY_ALL,
		&netlink.Route{LinkIndex: index, Protocol: unix.RTPROT_STATIC}, netlink.RT_FILTER_OIF|netlink.RT_FILTER_PROTOCOL)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	actualNeighbors = slices.DeleteFunc(actualNeighbors, func(n netlink.Neigh) bool { return n.State&netlink.NUD_PERMANENT == 0 })
	neighborKey := func(n netlink.Neigh) string { return fmt.Sprint(n.IP, " at ", n.HardwareAddr) }
	routeKey := func(r netlink.Route) string { return fmt.Sprint("the route to ", r.Dst) }
	return errors.Join(
		reconcileEntries(actualForwarding, forwarding, neighborKey, netlink.NeighSet, netlink.NeighDel),
		reconcileEntries(actualNeighbors, neighbors, neighborKey, netlink.NeighSet, netlink.NeighDel),
		reconcileEntries(actualRoutes, routes, routeKey, netlink.RouteReplace, netlink.RouteDel),
	)
}

// reconcileEntries removes the entries of actual that are not in desired, and adds those that are missing.
func reconcileEntries[T any](actual, desired []T, key func(T) string, add, remove func(*T) error) error {
	missing := make(map[string]T, len(desired))
	for _, entry := range desired {
		missing[key(entry)] = entry
	}
	var failures []error
	for _, entry := range actual {
		if _, isDesired := missing[key(entry)]; isDesired {
			delete(missing, key(entry))
		} else if err := remove(&entry); err != nil {
			failures = append(failures, fmt.Errorf("remove %s: %w", key(entry), err))
		}
	}
	for name, entry := range missing {
		if err := add(&entry); err != nil {
			failures = append(failures, fmt.Errorf("add %s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}
