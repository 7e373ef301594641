package netboot

import (
	"net"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/kubekiln/kubekiln/images/pxe"
)

// These are the vendor classes with which firmware requests a boot file. The reply must repeat the class.
const (
	classPXE  = "PXEClient"
	classHTTP = "HTTPClient"
)

type firmware struct{ name, arch, loader string }

// firmwares is keyed by DHCP option 93. Some x86-64 firmware sends 9, after an error in RFC 4578.
var firmwares = map[iana.Arch]firmware{
	iana.INTEL_X86PC:     {"BIOS", "amd64", pxe.LoaderBIOS},
	iana.EFI_X86_64:      {"UEFI", "amd64", pxe.LoaderUEFI},
	iana.EFI_BC:          {"UEFI", "amd64", pxe.LoaderUEFI},
	iana.EFI_X86_64_HTTP: {"UEFI", "amd64", pxe.LoaderUEFI},
	iana.EFI_ARM64:       {"UEFI", "arm64", pxe.LoaderUEFI},
	iana.EFI_ARM64_HTTP:  {"UEFI", "arm64", pxe.LoaderUEFI},
}

func (s *Server) serveDHCP(conn net.PacketConn) error {
	packet := make([]byte, 1<<16)
	for {
		size, from, err := conn.ReadFrom(packet)
		if err != nil {
			return err
		}
		isUnicast := conn == s.sockets.pxe
		reply := s.buildDHCPReply(packet[:size], isUnicast)
		if reply == nil {
			continue
		}
		if !isUnicast {
			from = &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ClientPort}
		}
		if _, err := conn.WriteTo(reply.ToBytes(), from); err != nil {
			s.logClientStatus("DHCP", "%v", err)
		}
	}
}

// buildDHCPReply returns the proxyDHCP reply to packet, or nil. The reply contains a boot file and never an IP address. A client
// broadcasts its DHCPDISCOVER, and may then unicast a DHCPREQUEST to port 4011, in which case isUnicast is true.
func (s *Server) buildDHCPReply(packet []byte, isUnicast bool) *dhcpv4.DHCPv4 {
	request, err := dhcpv4.FromBytes(packet)
	if err != nil || request.OpCode != dhcpv4.OpcodeBootRequest || len(request.ClientHWAddr) != 6 {
		return nil
	}
	requestType, replyType := dhcpv4.MessageTypeDiscover, dhcpv4.MessageTypeOffer
	if isUnicast {
		requestType, replyType = dhcpv4.MessageTypeRequest, dhcpv4.MessageTypeAck
	}
	class, _, _ := strings.Cut(request.ClassIdentifier(), ":")
	if request.MessageType() != requestType || class != classPXE && class != classHTTP || len(request.ClientArch()) == 0 {
		return nil
	}
	c, err := s.findClient(request.ClientHWAddr.String())
	if err != nil {
		s.logClientStatus(request.ClientHWAddr.String(), "ignored: no served node has this MAC")
		return nil
	}
	f := firmwares[request.ClientArch()[0]]
	if f.arch != c.Arch {
		s.logClientStatus(c.String(), "ignored: firmware architecture %s does not match image architecture %s", request.ClientArch()[0], c.Arch)
		return nil
	}

	serverIP := net.IP(s.sockets.IPv4.AsSlice())
	reply, err := dhcpv4.NewReplyFromRequest(request,
		dhcpv4.WithMessageType(replyType), dhcpv4.WithServerIP(serverIP), dhcpv4.WithClientIP(request.ClientIPAddr),
		dhcpv4.WithOption(dhcpv4.OptServerIdentifier(serverIP)), dhcpv4.WithOption(dhcpv4.OptClassIdentifier(class)),
		dhcpv4.WithOptionCopied(request, dhcpv4.OptionClientMachineIdentifier))
	if err != nil {
		return nil
	}
	url := s.sockets.URL(s.sockets.IPv4) + "/"
	switch {
	case isIPXEWithHTTP(request):
		reply.BootFileName = url + c.getFilePath(pxe.Script)
		s.logClientStatus(c.String(), "iPXE on %s requested a boot file", f.name)
	case class == classHTTP:
		reply.BootFileName = url + c.getFilePath(f.loader)
		s.logClientStatus(c.String(), "%s requested a boot file over HTTP", f.name)
	default:
		reply.BootFileName = c.getFilePath(f.loader)
		s.logClientStatus(c.String(), "%s requested a boot file over PXE", f.name)
	}
	// This option makes a BIOS load the file without boot server discovery. UEFI continues with a request to port 4011.
	if f.loader == pxe.LoaderBIOS {
		const discoveryControl, useBootFile = 6, 8
		reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte{discoveryControl, 1, useBootFile, dhcpv4.OptionEnd.Code()}))
	}
	return reply
}

// isIPXEWithHTTP reports whether the client is an iPXE with HTTP support, which the iPXE in a NIC's ROM may be built without.
func isIPXEWithHTTP(request *dhcpv4.DHCPv4) bool {
	const featureHTTP = dhcpv4.GenericOptionCode(0x13)
	features := dhcpv4.Options{}
	return slices.Contains(request.UserClass(), "iPXE") &&
		features.FromBytes(request.Options.Get(dhcpv4.OptionEtherboot)) == nil && features.Has(featureHTTP)
}
