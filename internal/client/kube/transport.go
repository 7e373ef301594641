package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

// stallTimeout is how long a request may go without receiving a byte. It exceeds the API server's own
// request timeout of 60 seconds. An unreachable host is detected much sooner, by TCP.
const stallTimeout = 2 * time.Minute

var errStalled = fmt.Errorf("the API server sent no data for %s: %w", stallTimeout, context.DeadlineExceeded)

// newHTTPClient replaces client-go's transport, whose fixed timeouts for the TLS handshake (10 seconds) and
// the HTTP/2 ping (15 seconds) disconnect from a server that is slow but working.
func newHTTPClient(config *rest.Config) (*http.Client, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	dial, proxy := config.Dial, config.Proxy
	if dial == nil {
		dial = dialer.DialContext
	}
	if proxy == nil {
		proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	connections := connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if tcp, isTCP := conn.(*net.TCPConn); isTCP && err == nil {
			// Without these options, the HTTP/2 ping still detects an unreachable host.
			_ = errors.Join(tcp.SetKeepAliveConfig(dialer.KeepAliveConfig), setUserTimeout(tcp))
		}
		return conn, err
	})
	transport, err := rest.HTTPWrappersForConfig(config, redialer{dialer: connections, next: &http.Transport{
		Proxy: proxy, DialContext: connections.DialContext,
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: stallTimeout,
		IdleConnTimeout: 90 * time.Second, DisableCompression: config.DisableCompression,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: time.Minute},
	}})
	return &http.Client{Transport: transport, Timeout: config.Timeout}, err
}

// sendRequest returns the response body. It limits the time between two reads, not the total time.
func sendRequest(ctx context.Context, request *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stallTimer := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stallTimer.Stop()
	var body []byte
	stream, err := request.Stream(ctx)
	if err == nil {
		defer stream.Close()
		body, err = io.ReadAll(progressReader{stream, stallTimer})
	}
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		return nil, fmt.Errorf("request %s: %w", request.URL().Path, errStalled)
	}
	return body, err
}

// progressReader restarts stallTimer at every read.
type progressReader struct {
	reader     io.Reader
	stallTimer *time.Timer
}

func (r progressReader) Read(buffer []byte) (int, error) {
	r.stallTimer.Reset(stallTimeout)
	return r.reader.Read(buffer)
}

// redialer closes the connections after a 401 response. A connection keeps the client certificate that it
// was opened with, even after that has expired and its file has been replaced.
type redialer struct {
	next   http.RoundTripper
	dialer *connrotation.Dialer
}

func (r redialer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		r.dialer.CloseAll()
		_ = response.Body.Close()
		response.Body = http.NoBody
	}
	return response, err
}
