package etcdadmin

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"k8s.io/client-go/rest"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// connectThroughNodeProxy returns a client of kubekiln-node on a member, which relays to its etcd.
// The Node's address is only a route: TLS verifies that the peer has the etcd certificate of name.
func (c *Cluster) connectThroughNodeProxy(ctx context.Context, name string) (etcd.Client, error) {
	restConfig := c.api.Config()
	restConfig.NextProtos = []string{"http/1.1"}
	apiTLSConfig, err := rest.TLSConfigFor(restConfig)
	if err != nil {
		return etcd.Client{}, err
	}
	apiTransport := &http.Transport{DialContext: restConfig.Dial, Proxy: http.ProxyFromEnvironment, TLSClientConfig: apiTLSConfig, DisableKeepAlives: true}
	address := net.JoinHostPort(name, strconv.Itoa(config.EtcdBootstrapPort))
	proxyURL := c.api.Request(http.MethodGet, "/api/v1/nodes/http:"+address+"/proxy/etcd").URL().String()
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return etcd.DialUpgrade(ctx, apiTransport, proxyURL)
	}
	client := etcd.Client{
		URL:  "https://" + address,
		HTTP: &http.Client{Transport: &http.Transport{DialContext: dial, TLSClientConfig: c.tlsConfig, TLSHandshakeTimeout: callTimeout, DisableKeepAlives: true}},
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := client.GetMaintenanceState(ctx); err != nil {
		return etcd.Client{}, fmt.Errorf("connect to kubekiln-node: %w", err)
	}
	return client, nil
}
