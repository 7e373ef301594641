package seed

import (
	"maps"
	"testing"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/iso9660"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestSeedContainsNoCloudFiles(t *testing.T) {
	for _, network := range []string{"", "version: 2\n"} {
		expected := map[string]string{"user-data": "#cloud-config\n", "meta-data": "instance-id: a\n", "artifacts/v1/kubekiln-node": "ELF"}
		if network != "" {
			expected["network-config"] = network
		}
		iso, err := BuildISO(cloudinit.Seed{UserData: []byte(expected["user-data"]), MetaData: []byte(expected["meta-data"]), NetworkConfig: []byte(network)},
			map[string]extent.Map{"v1/kubekiln-node": extent.FromBytes([]byte("ELF"))})
		testutil.NoError(t, err)
		volume, err := iso9660.Read(iso)
		actual := map[string]string{}
		for name, content := range volume.Files {
			data, _ := content.ReadAll()
			actual[name] = string(data)
		}
		if err != nil || volume.Label != "cidata" || !maps.Equal(actual, expected) {
			t.Errorf("volume %q contains %q, expected %q: %v", volume.Label, actual, expected, err)
		}
	}
}
