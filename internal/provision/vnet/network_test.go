package vnet

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/link/ethernet"
	"gvisor.dev/gvisor/pkg/tcpip/network/arp"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func newNetwork(t *testing.T) *Network {
	return testutil.Must(New(t.Context(), Config{
		Dir:     t.TempDir(),
		Routers: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24"), netip.MustParsePrefix("198.51.100.1/24"), netip.MustParsePrefix("2001:db8::1/64")},
		Names:   map[string][]netip.Addr{"api.example.com": {netip.MustParseAddr("192.0.2.1")}},
	}))
}

// newGuest attaches a TCP/IP stack that echoes on port 7.
func newGuest(t *testing.T, n *Network, localAddress string) (*stack.Stack, *Port) {
	ip := netip.MustParseAddr(localAddress)
	router, _ := n.FindRouter(ip)
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{arp.NewProtocol, ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})
	t.Cleanup(s.Close)
	link := channel.New(queueLength, mtu, tcpip.LinkAddress("\x02g"+string(ip.AsSlice()[ip.BitLen()/8-4:])))
	s.CreateNIC(hostNIC, ethernet.New(link))
	s.AddProtocolAddress(hostNIC, tcpip.ProtocolAddress{Protocol: getNetworkProtocol(ip), AddressWithPrefix: toStackAddress(ip).WithPrefix()},
		stack.AddressProperties{})
	s.AddRoute(tcpip.Route{Destination: tcpip.AddressWithPrefix{Address: toStackAddress(ip)}.Subnet(), Gateway: toStackAddress(router.Addr()), NIC: hostNIC})
	go serveEcho(testutil.Must(gonet.ListenTCP(s, toFullAddress(netip.AddrPortFrom(ip, 7)), getNetworkProtocol(ip))))
	return s, n.Attach(linkDevice{t.Context(), link})
}

func serveEcho(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}()
	}
}

func checkEcho(t *testing.T, conn net.Conn) {
	t.Helper()
	defer conn.Close()
	sent := bytes.Repeat([]byte("kubekiln"), 1<<17)
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	}()
	if actual, err := io.ReadAll(conn); err != nil || !bytes.Equal(actual, sent) {
		t.Errorf("got %d of %d bytes back: %v", len(actual), len(sent), err)
	}
}

func dialFrom(t *testing.T, guest *stack.Stack, target string) (*gonet.TCPConn, error) {
	to := netip.MustParseAddrPort(target)
	return gonet.DialContextTCP(t.Context(), guest, toFullAddress(to), getNetworkProtocol(to.Addr()))
}

func TestForwardSkipsTargetWithClosedPort(t *testing.T) {
	for _, ip := range []string{"192.0.2.11", "2001:db8::11"} {
		n := newNetwork(t)
		newGuest(t, n, ip)
		l := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
		n.Forward(l, n.Dial, func() []string { return []string{net.JoinHostPort(ip, "8"), net.JoinHostPort(ip, "7")} })
		checkEcho(t, testutil.Must(net.Dial("tcp", l.Addr().String())))
	}
}

func TestGuestsReachOtherSubnetsAndListenersButNothingElse(t *testing.T) {
	n := newNetwork(t)
	guest, _ := newGuest(t, n, "192.0.2.11")
	newGuest(t, n, "198.51.100.12")
	go serveEcho(testutil.Must(n.Listen(netip.MustParseAddrPort("203.0.113.5:7"))))
	checkEcho(t, testutil.Must(dialFrom(t, guest, "198.51.100.12:7")))
	checkEcho(t, testutil.Must(dialFrom(t, guest, "203.0.113.5:7")))
	if _, err := dialFrom(t, guest, "203.0.113.6:7"); err == nil {
		t.Error("dialing an unassigned address succeeded")
	}
}

func TestPartition(t *testing.T) {
	n := newNetwork(t)
	_, port := newGuest(t, n, "192.0.2.11")
	port.SetPartitioned(true)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := n.Dial(ctx, "tcp", "192.0.2.11:7"); err == nil {
		t.Error("dialing a partitioned guest succeeded")
	}
	port.SetPartitioned(false)
	checkEcho(t, testutil.Must(n.Dial(t.Context(), "tcp", "192.0.2.11:7")))
}

func TestVLANPortTagsFramesAndRejectsOtherTags(t *testing.T) {
	n := newNetwork(t)
	connect := func(vlan int) *frameStream {
		port := testutil.Must(n.AddSocketPort())
		port.SetVLAN(vlan)
		conn := testutil.Must(net.Dial("unix", port.Socket))
		testutil.NoError(t, retry.Policy{Backoff: retry.Constant(time.Millisecond)}.Do(t.Context(), func() error {
			if !port.hasCarrier.Load() {
				return errors.New("the port has no carrier")
			}
			return nil
		}))
		return &frameStream{conn, bufio.NewReader(conn)}
	}
	plain, tagged := connect(0), connect(10)
	const head, tag, payload = string(header.EthernetBroadcastAddress) + "\x02guest", "\x81\x00\x00\x0a", "\x88\xb5payload"
	expectFrame := func(s *frameStream, expected string) {
		frame := make([]byte, maxFrameSize)
		if actual := string(frame[:testutil.Must(s.Read(frame))]); actual != expected {
			t.Errorf("got the frame %q, expected %q", actual, expected)
		}
	}
	for _, frame := range []string{"", head + "\x88\xb5untagged", head + "\x81\x00\x00\x0b\x88\xb5other", head + tag + payload} {
		testutil.Must(tagged.Write([]byte(frame)))
	}
	expectFrame(plain, head+payload)
	testutil.Must(plain.Write([]byte(head + payload)))
	expectFrame(tagged, head+tag+payload)
}

func TestDNSResolvesOnlyConfiguredNames(t *testing.T) {
	n := newNetwork(t)
	sendQuery := func(name string, recordType dnsmessage.Type) (m dnsmessage.Message) {
		m.Questions = []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: recordType, Class: dnsmessage.ClassINET}}
		testutil.NoError(t, m.Unpack(n.resolveQuery(testutil.Must(m.Pack()))))
		return m
	}
	if m := sendQuery("API.example.com.", dnsmessage.TypeA); len(m.Answers) != 1 || m.Answers[0].Body.(*dnsmessage.AResource).A != [4]byte{192, 0, 2, 1} {
		t.Errorf("A: %v", m)
	}
	if m := sendQuery("api.example.com.", dnsmessage.TypeAAAA); len(m.Answers) != 0 || m.RCode != dnsmessage.RCodeSuccess {
		t.Errorf("AAAA: %v", m)
	}
	if m := sendQuery("example.org.", dnsmessage.TypeA); m.RCode != dnsmessage.RCodeNameError {
		t.Errorf("another name: %v", m)
	}
}
