//go:build lab

package formats

import (
	"bytes"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/debian"
	"github.com/kubekiln/kubekiln/internal/test/sample"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const (
	configURL = "http://127.0.0.1:8000/config"
	// serveTampered serves the input named tampered at configURL, from a directory that the script can change.
	serveTampered = createConflictingFiles + `
mkdir /tmp/www
cp /mnt/tampered /tmp/www/config
python3 -m http.server -b 127.0.0.1 -d /tmp/www >/dev/null 2>&1 &
until curl -fso /dev/null ` + configURL + `; do sleep 0.1; done
`
	// serveValidConfig fails if the tampered config was applied, and then serves the valid one.
	serveValidConfig = "\ntest ! -e /var/sample/key\ncp /mnt/config /tmp/www/config\n"
)

func tamperWithConfig(config []byte) []byte {
	return bytes.Replace(config, []byte("secret"), []byte("Secret"), 1)
}

func TestIgnitionFollowsAPointer(t *testing.T) {
	t.Parallel()
	m := sample.NewMachine()
	config := testutil.Must(ignition.Render(m))
	output, actual := debian.RunInSandbox(t, map[string][]byte{
		"config.ign": testutil.Must(ignition.RenderPointer(configURL, config)), "config": config, "tampered": tamperWithConfig(config),
	}, serveTampered+"("+debian.ApplyIgnition+") && exit 1"+serveValidConfig+debian.ApplyIgnition)
	if !strings.Contains(output, "hash verification failed") {
		t.Errorf("no hash verification error in\n%s", output)
	}
	assertProvisioned(t, "Ignition", m, actual)
}

func TestCloudInitFollowsAPointer(t *testing.T) {
	t.Parallel()
	m := sample.NewMachine()
	seed := testutil.Must(cloudinit.Render(m))
	files := listSeedFiles(seed)
	files["config"], files["tampered"] = seed.UserData, tamperWithConfig(seed.UserData)
	files["user-data"] = testutil.Must(cloudinit.RenderPointer(configURL, m.Hostname, seed.UserData))
	mismatchPattern := configURL + ", .*" + string(console.UserDataChecksumMismatch)
	_, actual := debian.RunInSandbox(t, files, serveTampered+"("+debian.ApplyCloudInit+`) &
timeout 120 sh -c 'until grep -qs "`+mismatchPattern+`" /var/log/cloud-init-output.log; do sleep 0.1; done'`+serveValidConfig+"wait $!")
	assertProvisioned(t, "cloud-init", m, actual)
}
