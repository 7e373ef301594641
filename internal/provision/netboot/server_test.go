package netboot

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/pxe"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const (
	nodeMAC    = "52-54-00-00-00-11"
	skippedMAC = "52-54-00-00-00-12"
	unknownMAC = "52-54-00-00-00-99"
	secret     = "the secret config"
)

var cp1 = Identity{"cp1", []cluster.MAC{"52:54:00:00:00:11"}}

// newFakeMachine returns a machine whose files contain their file names, except pxe.Node, which contains the Installer as JSON.
func newFakeMachine(name string, addresses ...netip.Addr) *Machine {
	return &Machine{
		Name: name, Arch: "amd64", Addresses: addresses,
		Config: func() ([]byte, error) { return []byte(secret), nil },
		Files: func(i Installer) (map[string]extent.Map, error) {
			files := map[string]extent.Map{pxe.Node: extent.FromBytes(testutil.Must(json.Marshal(i)))}
			for _, name := range []string{pxe.Script, pxe.Kernel, pxe.LoaderBIOS, pxe.LoaderUEFI} {
				files[name] = extent.FromBytes([]byte(name))
			}
			return files, nil
		},
	}
}

// newServer returns a server with the node cp1 at 192.0.2.11, and loopback sockets that are not yet being served.
func newServer(t testing.TB) *Server {
	udp := func() net.PacketConn { return testutil.Must(net.ListenPacket("udp4", "127.0.0.1:0")) }
	sockets := &Sockets{IPv4: netip.MustParseAddr("127.0.0.1"), dhcp: udp(), pxe: udp(), tftp: udp(), http: testutil.Must(net.Listen("tcp", "127.0.0.1:0"))}
	t.Cleanup(sockets.Close)
	node := newFakeMachine("cp1", netip.MustParseAddr("192.0.2.11"))
	node.MACs = cp1.MACs
	return &Server{
		Nodes: map[cluster.MAC]*Machine{"52:54:00:00:00:11": node, "52:54:00:00:00:12": nil},
		State: State(filepath.Join(t.TempDir(), StateFile)), Log: func(string, ...any) {}, sockets: sockets,
	}
}

func startServer(t testing.TB, s *Server, sockets *Sockets) {
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- s.Serve(ctx, sockets) }()
	t.Cleanup(func() {
		stop()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestLogIsSanitizedAndDeduplicated(t *testing.T) {
	s, log := newServer(t), ""
	s.Log = func(format string, args ...any) { log += fmt.Sprintf(format+"\n", args...) }
	for _, report := range []string{"a\x1b[2J\nb", "100%s", "100%s"} {
		s.logClientStatus("cp1", "%s", report)
	}
	if expected := "cp1: a [2J b\ncp1: 100%s\n"; log != expected {
		t.Errorf("got %q, expected %q", log, expected)
	}
}
