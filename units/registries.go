package units

import (
	"bytes"
	"net/url"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
)

const containerdHostsDir = "/etc/containerd/certs.d"

type criRegistry struct {
	ConfigPath string `toml:"config_path"`
	// Configs contains credentials by host. hosts.toml has no field for them, and the kubelet's credentials would not
	// apply to the sandbox image.
	Configs map[string]registryAuthConfig `toml:"configs,omitempty"`
}

type registryAuthConfig struct {
	Auth registryCredentials `toml:"auth"`
}

type registryCredentials struct {
	Username string `toml:"username" json:"username"`
	Password string `toml:"password" json:"password"`
}

type registryMirror struct {
	Capabilities []string `toml:"capabilities"`
	CA           []string `toml:"ca,omitempty"`
	OverridePath bool     `toml:"override_path,omitempty"`
}

func hasCredentials(r cluster.Registry) bool { return r.Username != "" }

// addContainerdRegistries adds a hosts.toml for each registry. Credentials are sent only to their host, so a mirror
// that needs credentials has a separate entry.
func (b *machineBuilder) addContainerdRegistries() criRegistry {
	registry := criRegistry{ConfigPath: containerdHostsDir, Configs: map[string]registryAuthConfig{}}
	cas := map[string][]string{}
	for _, r := range b.cluster.Registries {
		if r.CA.Path != "" {
			cas[r.Host] = []string{containerdHostsDir + "/" + r.Host + "/ca.crt"}
			b.addPublicFile(cas[r.Host][0], r.CA.Data)
		}
	}
	for _, r := range b.cluster.Registries {
		server := r.Host
		if server == "docker.io" {
			server = "registry-1.docker.io"
		}
		if hasCredentials(r) {
			registry.Configs[server] = registryAuthConfig{registryCredentials{r.Username, string(r.Password)}}
		}
		hosts := b.marshalTOML(struct {
			Server string   `toml:"server"`
			CA     []string `toml:"ca,omitempty"`
		}{"https://" + server, cas[r.Host]})
		for _, mirror := range r.Mirrors {
			hosts = append(hosts, b.marshalMirrorTable(mirror, r.Host, cas)...)
		}
		b.addFileWithURLs(containerdHostsDir+"/"+r.Host+"/hosts.toml", hosts)
	}
	return registry
}

// marshalMirrorTable encodes one mirror. containerd tries mirrors in file order, which a single map would not preserve.
func (b *machineBuilder) marshalMirrorTable(mirror, registry string, cas map[string][]string) []byte {
	u, err := url.Parse(mirror)
	if err != nil {
		b.recordError(err)
		return nil
	}
	entry := registryMirror{
		Capabilities: []string{"pull", "resolve"},
		CA:           cas[u.Host],
		// containerd appends /v2 to the path unless override_path is set.
		OverridePath: strings.HasPrefix(u.Path, "/v2/"),
	}
	if entry.CA == nil {
		entry.CA = cas[registry]
	}
	table := b.marshalTOML(map[string]map[string]registryMirror{"host": {mirror: entry}})
	return bytes.TrimPrefix(table, []byte("[host]"))
}
