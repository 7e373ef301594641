// Package apiclient connects to a project's running cluster with the admin credential.
package apiclient

import (
	"fmt"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/kube"
)

// New returns an admin client for the URL server. If server is empty, the client connects to any API server that responds,
// so it tolerates the failure of any one control-plane node.
func New(p *project.Project, server string) (*kube.Client, error) {
	kubeconfig, err := p.AdminKubeconfig(server)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("load the admin kubeconfig: %w", err)
	}
	// Every API server's certificate covers this name, regardless of the address that is dialed.
	config.ServerName = p.Cluster.APIEndpoint().Host
	if server == "" {
		addresses := p.ListServerURLs()
		for i, url := range addresses {
			addresses[i] = strings.TrimPrefix(url, "https://")
		}
		config.Dial = kube.DialAny(addresses)
	}
	return kube.New(config)
}
