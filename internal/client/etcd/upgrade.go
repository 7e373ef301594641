package etcd

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
)

// The API server's node proxy presents no client certificate, but relays the raw bytes of an upgraded
// HTTP connection. So the workstation upgrades a plain request, and then runs mutual TLS end to end.
const (
	upgradeProtocol = "kubekiln-tls"
	upgradeResponse = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + upgradeProtocol + "\r\n\r\n"
	// maxUpgradeRequestBytes bounds what is parsed before the client is authenticated.
	maxUpgradeRequestBytes = 16 << 10
	tlsHandshakeRecordType = 0x16
)

// UpgradeListener accepts connections that start with TLS, and those of DialUpgrade. It consumes the
// HTTP upgrade of the latter, so a TLS listener on top of it authenticates both alike.
type UpgradeListener struct{ net.Listener }

// Accept implements net.Listener. It does not block on the client: the first Read handles the upgrade.
func (l UpgradeListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &acceptedConn{Conn: conn, getReader: sync.OnceValues(func() (io.Reader, error) { return acceptUpgrade(conn) })}, nil
}

type acceptedConn struct {
	net.Conn
	getReader func() (io.Reader, error)
}

func (c *acceptedConn) Read(p []byte) (int, error) {
	reader, err := c.getReader()
	if err != nil {
		return 0, err
	}
	return reader.Read(p)
}

// acceptUpgrade returns a reader of conn that is positioned at the TLS handshake.
func acceptUpgrade(conn net.Conn) (io.Reader, error) {
	reader := bufio.NewReader(io.LimitReader(conn, maxUpgradeRequestBytes))
	first, err := reader.Peek(1)
	if err != nil {
		return nil, err
	}
	if first[0] != tlsHandshakeRecordType {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return nil, err
		}
		if protocol := request.Header.Get("Upgrade"); protocol != upgradeProtocol {
			return nil, fmt.Errorf("the Upgrade header is %q, expected %q", protocol, upgradeProtocol)
		}
		if _, err := io.WriteString(conn, upgradeResponse); err != nil {
			return nil, err
		}
	}
	return io.MultiReader(reader, conn), nil
}

// DialUpgrade connects to an UpgradeListener at url, usually through a proxy. transport must use HTTP/1.1.
func DialUpgrade(ctx context.Context, transport http.RoundTripper, url string) (net.Conn, error) {
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { conn = info.Conn }})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", upgradeProtocol)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		defer response.Body.Close()
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // The status is enough if the body is unreadable.
		return nil, fmt.Errorf("upgrade the connection: %s: %q", response.Status, strings.TrimSpace(string(reason)))
	}
	// The transport has buffered nothing beyond the header, because the TLS client sends first.
	return conn, nil
}
