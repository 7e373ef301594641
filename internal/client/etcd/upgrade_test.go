package etcd

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

// startServer returns a TLS server that requires a client certificate, and an HTTP proxy to it.
func startServer(t *testing.T, acceptsUpgrade bool) (server, proxy *httptest.Server) {
	server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"version": "3.7.4"}`)
	}))
	if acceptsUpgrade {
		server.Listener = UpgradeListener{server.Listener}
	}
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	proxy = httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Listener.Addr().String()}))
	t.Cleanup(proxy.Close)
	return server, proxy
}

func TestUpgradeListenerPreservesMutualTLS(t *testing.T) {
	server, proxy := startServer(t, true)
	for _, isProxied := range []bool{false, true} {
		for _, certificates := range [][]tls.Certificate{nil, server.TLS.Certificates} {
			transport := server.Client().Transport.(*http.Transport).Clone()
			transport.TLSClientConfig.Certificates = certificates
			if isProxied {
				transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
					return DialUpgrade(ctx, proxy.Client().Transport, proxy.URL)
				}
			}
			// The request is larger than maxUpgradeRequestBytes, which must not limit it.
			client := Client{URL: server.URL, HTTP: &http.Client{Transport: transport}}
			status, err := Call[Status](t.Context(), client, "maintenance/status", strings.Repeat("x", 4*maxUpgradeRequestBytes))
			if (err == nil && status.Version == "3.7.4") != (certificates != nil) {
				t.Errorf("isProxied=%t with %d certificates: got %+v, %v", isProxied, len(certificates), status, err)
			}
			transport.CloseIdleConnections()
		}
	}
	if _, err := (Client{URL: proxy.URL, HTTP: proxy.Client()}).GetStatus(t.Context()); err == nil {
		t.Error("a plain HTTP request was served")
	}
}

func TestDialUpgradeFailsAgainstTLSOnlyListener(t *testing.T) {
	_, proxy := startServer(t, false)
	if _, err := DialUpgrade(t.Context(), proxy.Client().Transport, proxy.URL); err == nil {
		t.Error("expected an error")
	}
}
