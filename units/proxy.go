package units

import (
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/machine"
)

// proxyFile is private because a proxy URL may contain a password.
const proxyFile = "/etc/kubekiln/proxy.env"

// configureProxy sets the proxy environment of service s, if the proxy is enabled for purpose.
func (b *machineBuilder) configureProxy(s *iniFile, purpose string) {
	p := b.settings.Proxy
	if p.HTTP == "" && p.HTTPS == "" || !slices.Contains(p.For, purpose) {
		return
	}
	variables := map[string]string{}
	for name, value := range map[string]string{
		"http_proxy": string(p.HTTP), "https_proxy": string(p.HTTPS), "no_proxy": strings.Join(b.listNoProxyHosts(), ","),
	} {
		// curl reads only the lower-case http_proxy, and some clients read only the upper-case names.
		if value != "" {
			variables[name], variables[strings.ToUpper(name)] = value, value
		}
	}
	b.addSecretFile(proxyFile, renderEnvironmentFile(variables), machine.Owner{})
	s.addEntries("Service", "EnvironmentFile", proxyFile)
}

// listNoProxyHosts lists the destinations that bypass the proxy: the machine, the cluster, the metadata service and
// the user's entries.
func (b *machineBuilder) listNoProxyHosts() []string {
	n := b.cluster.Network
	return slices.Concat(
		[]string{"localhost", "127.0.0.0/8", "::1", "169.254.169.254", b.cluster.APIEndpoint().Host, ".svc", "." + n.Domain},
		toStrings(n.Nodes), toStrings(n.Pods), toStrings(n.Services), b.settings.Proxy.NoProxy)
}
