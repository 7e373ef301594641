//go:build lab

package units

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// TestContainerdParsesBothConfigVersions checks the effective configuration that the containerd binary prints.
func TestContainerdParsesBothConfigVersions(t *testing.T) {
	for _, install := range []string{"archive", "package"} {
		m := generateMachine(t, newTestGenerator(t, oneNode+`
images: {repository: registry.example.com/k8s}
registries: [{host: registry.example.com, username: robot, password: 'p"ss word'}]
machine: {os: debian, runtime: {install: `+install+`, socket: /run/other.sock}}
`), "worker")
		config, _ := m.getContent(containerdConfig)
		path := filepath.Join(t.TempDir(), "config.toml")
		testutil.WriteFile(t, path, config, 0o600)
		effectiveConfig := binaries.Run(t, filepath.Join(binaries.Dir(t), "containerd"), "--config", path, "config", "dump")
		for _, expected := range []string{
			"address = '/run/other.sock'", "sandbox = 'registry.example.com/k8s/pause:3.10.2'", "SystemdCgroup = true",
			"config_path = '/etc/containerd/certs.d'", `password = 'p"ss word'`, "bin_dirs = ['/opt/cni/bin']",
		} {
			if !strings.Contains(effectiveConfig, expected) {
				t.Errorf("install: %s: the effective containerd config does not contain %s\n%s", install, expected, config)
			}
		}
	}
}
