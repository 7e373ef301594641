package vnet

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// Dialer opens a connection, as net.Dialer.DialContext and Network.Dial do.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Forward proxies each connection that l accepts to one of the targets from listTargets, until the network stops. It
// keeps using a target for as long as that target accepts connections.
func (n *Network) Forward(l net.Listener, dial Dialer, listTargets func() []string) {
	n.closeOnShutdown(l)
	var current atomic.Int64
	connect := func(client net.Conn) {
		defer n.closeOnShutdown(client)()
		defer client.Close()
		targets := listTargets()
		for first, i := int(current.Load()), 0; i < len(targets); i++ {
			next := (first + i) % len(targets)
			ctx, cancel := context.WithTimeout(n.ctx, 3*time.Second)
			server, err := dial(ctx, "tcp", targets[next])
			cancel()
			if err == nil {
				current.Store(int64(next))
				proxyConnection(client, server)
				return
			}
		}
	}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go connect(client)
		}
	}()
}

// proxyConnection copies data in both directions until reading from server ends.
func proxyConnection(client, server net.Conn) {
	defer server.Close()
	go func() {
		_, err := io.Copy(server, client)
		if half, ok := server.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			server.Close()
		}
	}()
	_, _ = io.Copy(client, server) // The client detects a failure when its connection closes.
}
