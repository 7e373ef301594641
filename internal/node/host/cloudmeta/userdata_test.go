//go:build linux

package cloudmeta

import (
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
)

func TestGetPlatformSource(t *testing.T) {
	const hetznerPointer = `{"ignition":{"version":"3.3.0","config":{"replace":{"source":"` + MetadataURL + `/hetzner/v1/userdata"}}}}`
	for platform, expected := range map[cluster.Platform]struct{ provider, config string }{
		cluster.PlatformMetal:   {},
		cluster.PlatformProxmox: {},
		cluster.PlatformQEMU:    {provider: "qemu"},
		cluster.PlatformAWS:     {provider: "aws"},
		cluster.PlatformHetzner: {"file", hetznerPointer},
	} {
		if actual := getPlatformSource(platform.Spec()); actual.Provider != expected.provider || string(actual.Config) != expected.config {
			t.Errorf("%s: got provider %q and config %q, expected %+v", platform, actual.Provider, actual.Config, expected)
		}
	}
}
