package vnet

import (
	"net"
	"net/netip"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv6"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestDHCPv6LeasesPortAddress(t *testing.T) {
	ip, router := netip.MustParseAddr("2001:db8::11"), netip.MustParsePrefix("2001:db8::1/64")
	exchange := func(request *dhcpv6.Message, expected dhcpv6.MessageType) *dhcpv6.Message {
		reply := testutil.Must(dhcpv6.MessageFromBytes(buildDHCPv6Reply(request.ToBytes(), ip, router)))
		lease := reply.Options.OneIANA()
		if reply.MessageType != expected || lease.IaId != request.Options.OneIANA().IaId || !lease.Options.OneAddress().IPv6Addr.Equal(ip.AsSlice()) {
			t.Fatalf("%s got %s", request.MessageType, reply.Summary())
		}
		return reply
	}
	mac := net.HardwareAddr("\x02guest")
	offer := exchange(testutil.Must(dhcpv6.NewSolicit(mac)), dhcpv6.MessageTypeAdvertise)
	exchange(testutil.Must(dhcpv6.NewRequestFromAdvertise(offer)), dhcpv6.MessageTypeReply)
	exchange(testutil.Must(dhcpv6.NewSolicit(mac, dhcpv6.WithRapidCommit)), dhcpv6.MessageTypeReply)
}
