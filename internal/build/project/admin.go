package project

import (
	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/pki"
)

// AdminKubeconfigFile is the admin's kubeconfig in the output.
const AdminKubeconfigFile = "admin.kubeconfig"

// ListServerURLs returns the API server URLs for a workstation in order of preference: the endpoint or VIP, then each control-plane
// node.
func (p *Project) ListServerURLs() []string {
	c := p.Cluster
	var servers []string
	if shared := c.APIEndpoint(); shared.Host != cluster.APIHostName {
		servers = append(servers, "https://"+shared.String())
	}
	for _, n := range c.ListNodesByRole(cluster.RoleControlPlane) {
		servers = append(servers, "https://"+cluster.HostPort{Host: n.AdvertiseAddress.String(), Port: c.ControlPlane.APIServer.Port}.String())
	}
	return servers
}

// AdminKubeconfig returns the admin's kubeconfig for the URL server, or for the preferred URL if server is empty.
func (p *Project) AdminKubeconfig(server string) ([]byte, error) {
	if server == "" {
		server = p.ListServerURLs()[0]
	}
	pair, err := p.Secrets.Issue("", pki.Admin)
	if err != nil {
		return nil, err
	}
	name := p.Cluster.Name
	// The user name contains the cluster name, so that the kubeconfigs of several clusters can be merged.
	return pki.Kubeconfig{Cluster: name, Server: server, User: name + "-admin", CA: p.Secrets.CA(pki.ClusterCA).Cert, Pair: pair}.Marshal()
}
