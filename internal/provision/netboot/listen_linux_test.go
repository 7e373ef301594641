//go:build lab

package netboot

import (
	"errors"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestListensOnlyOnItsInterface(t *testing.T) {
	// The server's host is on two segments.
	segment := netns.NewSegment(t)
	segment.AddAddress(netns.Bridge, "192.0.2.2/24")
	sameSegmentHost, otherSegmentHost := segment.AddHost("52:54:00:00:00:11"), netns.New(t)
	sameSegmentHost.RunIP("link set eth0 up", "address add 192.0.2.11/24 dev eth0")
	segment.RunIP("link add other type veth peer name eth0 netns "+otherSegmentHost.Path(), "link set other up", "address add 198.51.100.2/24 dev other")
	otherSegmentHost.RunIP("link set eth0 up", "address add 198.51.100.11/24 dev eth0", "route add default via 198.51.100.2")

	var sockets *Sockets
	if err := segment.Do(func() (err error) {
		sockets, err = Listen(t.Context(), netns.Bridge, 8080)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	startServer(t, newServer(t), sockets)

	if out, err := sameSegmentHost.Command("busybox", "wget", "-qO-", "http://192.0.2.2:8080/"+nodeMAC+"/config.ign").CombinedOutput(); string(out) != secret {
		t.Errorf("the node got %q, %v", out, err)
	}
	for _, ip := range []string{"192.0.2.2", "198.51.100.2"} {
		if _, err := otherSegmentHost.Dial(t.Context(), "tcp", ip+":8080"); err == nil {
			t.Errorf("HTTP responds at %s on another interface", ip)
		}
		for _, port := range []string{"67", "69", "4011"} {
			conn := testutil.Must(otherSegmentHost.Dial(t.Context(), "udp", net.JoinHostPort(ip, port)))
			defer conn.Close()
			testutil.Must(conn.Write([]byte("\x00\x01" + nodeMAC + "/ipxe.efi\x00octet\x00")))
			_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("port %s is open at %s on another interface: %v", port, ip, err)
			}
		}
	}
}
