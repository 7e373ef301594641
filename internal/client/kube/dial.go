package kube

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
)

// dialStaggerDelay is the delay before the next address is dialed concurrently.
const dialStaggerDelay = 250 * time.Millisecond

// dialTimeout is how long a host may take to acknowledge a connection or data.
const dialTimeout = 10 * time.Second

// dialer detects an unresponsive server within seconds. Go divides the timeout among the addresses of a host name.
var dialer = net.Dialer{
	Timeout:         dialTimeout,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
}

// DialAny returns a dial function for a rest.Config. For addresses[0], it returns the first connection that succeeds
// to any of addresses. Any other address, such as a proxy's, is dialed unchanged.
func DialAny(addresses []string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != addresses[0] {
			return dialer.DialContext(ctx, network, address)
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		type attempt struct {
			conn net.Conn
			err  error
		}
		attempts := make(chan attempt, len(addresses))
		for i, address := range addresses {
			go func() {
				retry.Sleep(ctx, time.Duration(i)*dialStaggerDelay)
				conn, err := dialer.DialContext(ctx, network, address)
				attempts <- attempt{conn, err}
			}()
		}
		var firstConn net.Conn
		var failures []error
		for range addresses {
			switch a := <-attempts; {
			case a.err != nil:
				failures = append(failures, a.err)
			case firstConn == nil:
				firstConn = a.conn
				cancel()
			default:
				a.conn.Close()
			}
		}
		if firstConn == nil {
			return nil, errors.Join(failures...)
		}
		return firstConn, nil
	}
}
