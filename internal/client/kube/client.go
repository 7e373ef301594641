// Package kube is the Kubernetes API client of both binaries. It omits client-go's clientset and
// scheme, whose start-up cost every run of a command would pay.
package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Client is the API client of one cluster. It is safe for concurrent use. It never retries, because the timeout
// depends on the caller.
type Client struct {
	config *rest.Config
	rest   *rest.RESTClient
	// kinds maps a schema.GroupVersionKind to its metav1.APIResource.
	kinds sync.Map
}

// Open creates a client from a kubeconfig file. The certificate files that it references are reloaded when they
// change.
func Open(path string) (*Client, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: path}
	file, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig %s: %w", path, err)
	}
	return New(config)
}

// FromKubeconfig creates a client from the content of a kubeconfig.
func FromKubeconfig(data []byte) (*Client, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(data)
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	return New(config)
}

// New creates a client from a client-go configuration.
func New(original *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})

	config := rest.CopyConfig(original)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.WarningHandlerWithContext = rest.NoWarnings{}
	config.UserAgent = "kubekiln"
	config.QPS = -1
	var client *rest.RESTClient
	httpClient, err := newHTTPClient(config)
	if err == nil {
		client, err = rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	}
	if err != nil {
		return nil, fmt.Errorf("create a client for %s: %w", config.Host, err)
	}
	return &Client{config: original, rest: client}, nil
}

// Config returns a copy of the configuration that the client was created from.
func (c *Client) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Server returns the API server's URL.
func (c *Client) Server() string { return c.config.Host }

// Request starts a request for any path, such as a pod's log or a node's proxy.
func (c *Client) Request(verb, path string) *rest.Request {
	return c.rest.Verb(verb).AbsPath(path).MaxRetries(0)
}

// CheckReady returns nil when the API server accepts the credential and reports that it is ready.
func (c *Client) CheckReady(ctx context.Context) error {
	_, err := sendRequest(ctx, c.Request(http.MethodGet, "/readyz"))
	// The error lists about 40 checks, and marks the failed ones with "[-]".
	if _, failed, listed := strings.Cut(fmt.Sprint(err), "[-]"); listed {
		first, _, _ := strings.Cut(failed, " ")
		return fmt.Errorf("the API server is not ready: readiness check %s failed", first)
	}
	return err
}
