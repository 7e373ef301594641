package kube

import (
	"net"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestDialAny(t *testing.T) {
	var addresses []string
	var listeners []net.Listener
	for range 3 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		testutil.NoError(t, err)
		defer l.Close()
		addresses, listeners = append(addresses, l.Addr().String()), append(listeners, l)
	}
	dial := DialAny(addresses[:2])
	assertDialedAddress := func(requested, expected string) {
		t.Helper()
		conn, err := dial(t.Context(), "tcp", requested)
		if err != nil || conn.RemoteAddr().String() != expected {
			t.Fatalf("got %v, %v, expected %s", conn, err, expected)
		}
		conn.Close()
	}
	assertDialedAddress(addresses[2], addresses[2])
	listeners[0].Close()
	assertDialedAddress(addresses[0], addresses[1])
	listeners[1].Close()
	_, err := dial(t.Context(), "tcp", addresses[0])
	if err == nil || !strings.Contains(err.Error(), addresses[0]) || !strings.Contains(err.Error(), addresses[1]) {
		t.Errorf("got %v, expected an error that names both addresses", err)
	}
}
