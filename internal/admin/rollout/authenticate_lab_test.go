//go:build lab && linux

package rollout

import (
	"testing"

	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/lib/gzip"
	"github.com/kubekiln/kubekiln/internal/test/debian"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// The slot of a generic image stores the config as Ignition has resolved and encoded it.
func TestConfigResolvedByIgnitionAuthenticates(t *testing.T) {
	p := openProject(t, t.TempDir())
	userData := testutil.Must(ignition.Wrap(gzip.Compress(testutil.Must(p.RenderIgnition(findTarget(p, "roles/gpu"))))))
	resolved, _ := debian.RunInSandbox(t, map[string][]byte{"config.ign": userData}, "IGNITION_CONFIG_FILE=/mnt/config.ign "+debian.Ignition+
		" --platform file --stage fetch-offline --config-cache /tmp/resolved.json --log-to-stdout >/dev/null 2>&1\ncat /tmp/resolved.json")
	if release, err := verifyWorker([]byte(resolved), p.Secrets); err != nil || release.Role != "gpu" {
		t.Errorf("got %+v, %v; expected the role gpu", release, err)
	}
}
