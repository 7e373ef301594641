package vip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// The holder announces the address at its first renewals, and then periodically for hosts that missed those
// announcements.
const (
	initialAnnouncementCount = 3
	renewalsPerAnnouncement  = 10
)

// Run competes for vip until ctx ends. nodeAddresses lists the machine's addresses; vip is added to the interface of
// the first one in its IP family.
func Run(ctx context.Context, local *kube.Client, name string, vip netip.Addr, nodeAddresses []netip.Addr) error {
	i := slices.IndexFunc(nodeAddresses, func(ip netip.Addr) bool { return ip.Is4() == vip.Is4() })
	if i < 0 {
		return fmt.Errorf("assign VIP %s: this machine has no address of the same IP family", vip)
	}
	e := election{client: local, name: name}
	v := virtualIP{ip: vip, nodeAddress: nodeAddresses[i]}
	defer e.releaseLease()
	for lastResponse := time.Now(); ; {
		start := time.Now()
		link, err := host.FindInterfaceByAddress(v.nodeAddress)
		if err == nil && link.Flags&net.FlagRunning == 0 {
			err = fmt.Errorf("interface %s has no carrier", link.Name)
		}
		if err == nil {
			err = e.acquireOrRenew(ctx)
		}
		lifetime := e.timing.addressLifetime() - time.Since(start)
		interval := e.timing.observeAttempt(time.Since(start))
		if err == nil || errors.Is(err, errLeaseHeld) {
			lastResponse = start
		} else if interval == minAttemptInterval {
			// While the API server starts, workers may be waiting for the VIP.
			failure := retry.Failure{Elapsed: time.Since(lastResponse), Latency: time.Since(start)}
			interval = min(minAttemptInterval, retry.Adaptive().Delay(failure))
		}
		if err == nil {
			err = v.assignAddress(link, lifetime)
			if err != nil {
				return errors.Join(fmt.Errorf("assign VIP %s: %w", vip, err), v.removeAddress(err))
			}
		} else if err := v.removeAddress(err); err != nil {
			return err
		}
		// Renewals have no jitter, because the next one must finish within the address's lifetime.
		if !retry.Sleep(ctx, interval-time.Since(start)) {
			return v.removeAddress(errors.New("the agent is shutting down"))
		}
	}
}

// virtualIP is the state of the VIP on this machine.
type virtualIP struct {
	ip, nodeAddress netip.Addr
	// link is the interface that has the address, and renewalCount the number of renewals since it was assigned.
	link         *net.Interface
	renewalCount int
	// announceFailed is whether the last announcement failed.
	announceFailed bool
}

// assignAddress adds the address to link with a lifetime, so that it expires even if this process is killed or hangs. Its
// preferred lifetime is 0, so it is never the source address of the machine's outgoing connections.
func (v *virtualIP) assignAddress(link *net.Interface, lifetime time.Duration) error {
	address := &netlink.Addr{
		IPNet: host.ToHostIPNet(v.ip), Flags: unix.IFA_F_NODAD,
		ValidLft: max(1, int(lifetime.Round(time.Second).Seconds())),
	}
	if err := netlink.AddrReplace(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: link.Index}}, address); err != nil {
		return err
	}
	if v.link == nil {
		console.Printf(console.VIPAcquired, "acquired VIP %s", v.ip)
	}
	v.link = link
	v.renewalCount++
	if v.renewalCount <= initialAnnouncementCount || v.renewalCount%renewalsPerAnnouncement == 0 || v.announceFailed {
		// The address works without an announcement, once the neighbors' cache entries expire.
		err := announceAddress(link, v.ip)
		if err != nil && !v.announceFailed {
			console.Printf(console.VIPAnnouncementFailed, "VIP %s is assigned, but its announcement failed and will be retried: %v", v.ip, err)
		}
		v.announceFailed = err != nil
	}
	return nil
}

func (v *virtualIP) removeAddress(reason error) error {
	if v.link == nil {
		return nil
	}
	console.Printf(console.VIPReleased, "releasing VIP %s: %v", v.ip, reason)
	err := netlink.AddrDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: v.link.Index}}, &netlink.Addr{IPNet: host.ToHostIPNet(v.ip)})
	v.link, v.renewalCount = nil, 0
	if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("remove VIP %s: %w", v.ip, err)
	}
	return nil
}
