package netboot

import (
	"net"
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func newDiscoverPacket(mac, class string, arch iana.Arch, modifiers ...dhcpv4.Modifier) []byte {
	modifiers = append(modifiers, dhcpv4.WithOption(dhcpv4.OptClassIdentifier(class+":Arch:00000:UNDI:002001")), dhcpv4.WithOption(dhcpv4.OptClientArch(arch)))
	return testutil.Must(dhcpv4.NewDiscovery(testutil.Must(net.ParseMAC(mac)), modifiers...)).ToBytes()
}

func TestProxyDHCP(t *testing.T) {
	s := newServer(t)
	url := s.sockets.URL(s.sockets.IPv4) + "/"
	ipxe, http := dhcpv4.WithUserClass("iPXE", false), dhcpv4.WithGeneric(dhcpv4.OptionEtherboot, []byte{0x13, 1, 1})
	request := dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest)
	for name, test := range map[string]struct {
		packet    []byte
		isUnicast bool
		expected  string
	}{
		"BIOS":                        {newDiscoverPacket(nodeMAC, classPXE, 0), false, nodeMAC + "/undionly.kpxe"},
		"UEFI":                        {newDiscoverPacket(nodeMAC, classPXE, 7), false, nodeMAC + "/ipxe.efi"},
		"UEFI at port 4011":           {newDiscoverPacket(nodeMAC, classPXE, 9, request), true, nodeMAC + "/ipxe.efi"},
		"UEFI HTTP":                   {newDiscoverPacket(nodeMAC, classHTTP, 16), false, url + nodeMAC + "/ipxe.efi"},
		"iPXE":                        {newDiscoverPacket(nodeMAC, classPXE, 0, ipxe, http), false, url + nodeMAC + "/boot.ipxe"},
		"iPXE without HTTP":           {newDiscoverPacket(nodeMAC, classPXE, 0, ipxe), false, nodeMAC + "/undionly.kpxe"},
		"a request to another server": {newDiscoverPacket(nodeMAC, classPXE, 0, request), false, ""},
		"an ordinary DHCP client":     {newDiscoverPacket(nodeMAC, "udhcp", 0), false, ""},
		"another architecture":        {newDiscoverPacket(nodeMAC, classPXE, 11), false, ""},
		"an unknown MAC":              {newDiscoverPacket(unknownMAC, classPXE, 0), false, ""},
		"a node that is not served":   {newDiscoverPacket(skippedMAC, classPXE, 0), false, ""},
	} {
		actual := ""
		if reply := s.buildDHCPReply(test.packet, test.isUnicast); reply != nil {
			actual = reply.BootFileName
			if parsedRequest := testutil.Must(dhcpv4.FromBytes(test.packet)); !strings.HasPrefix(parsedRequest.ClassIdentifier(), reply.ClassIdentifier()+":") {
				t.Errorf("%s: the reply has the class %q", name, reply.ClassIdentifier())
			}
		}
		if actual != test.expected {
			t.Errorf("%s: got boot file %q, expected %q", name, actual, test.expected)
		}
	}
	s.Unlisted = newFakeMachine("")
	if s.buildDHCPReply(newDiscoverPacket(unknownMAC, classPXE, 0), false) == nil || s.buildDHCPReply(newDiscoverPacket(skippedMAC, classPXE, 0), false) != nil {
		t.Error("expected Server.Unlisted to apply to unlisted MACs only")
	}
}

func FuzzDHCP(f *testing.F) {
	s := newServer(f)
	f.Add(newDiscoverPacket(nodeMAC, classPXE, 0, dhcpv4.WithUserClass("iPXE", false), dhcpv4.WithGeneric(dhcpv4.OptionEtherboot, []byte{0x13, 1, 1})), false)
	f.Add(newDiscoverPacket(nodeMAC, classHTTP, 16, dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest)), true)
	f.Fuzz(func(t *testing.T, packet []byte, isUnicast bool) {
		reply := s.buildDHCPReply(packet, isUnicast)
		if reply == nil {
			return
		}
		sent, err := dhcpv4.FromBytes(reply.ToBytes())
		if err != nil || !sent.YourIPAddr.IsUnspecified() || sent.ClientHWAddr.String() != "52:54:00:00:00:11" {
			t.Errorf("the reply offers an address, or is addressed to an unknown machine: %v, %v", sent, err)
		}
	})
}
