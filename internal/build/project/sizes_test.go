package project

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/release"
)

// TestPayloadsAreWithinPlatformLimits prints, with -v, the sizes listed in the cloud platform documentation.
func TestPayloadsAreWithinPlatformLimits(t *testing.T) {
	text, err := os.ReadFile(filepath.Join("testdata", "ha.yaml"))
	testutil.NoError(t, err)
	artifacts := t.TempDir()
	binaries.WriteStubNodeBinary(t, artifacts)
	for platform, limit := range map[string]int{
		"aws": 16384, "azure": 65535, "gcp": 262144, "openstack": 65535 / 4 * 3,
		"hetzner": 32768, "digitalocean": 65536, "vmware": 65536 / 4 * 3, "proxmox": 1 << 20,
	} {
		c, err := cluster.Parse("ha.yaml", fmt.Appendf(nil, "%smachine: {platform: %s}\nartifacts: {directory: %q, mirror: %q}\n",
			text, platform, artifacts, "https://files.example.com/k8s"))
		testutil.NoError(t, err)
		p := newProjectFromCluster(c, "")
		if p.Release, err = release.Resolve(c, release.Pins{}); err != nil {
			t.Fatal(err)
		}
		if p.Secrets, err = pki.NewSecrets(c, time.Now()); err != nil {
			t.Fatal(err)
		}
		for _, target := range p.Targets() {
			payload, err := p.BuildPayload(target)
			testutil.NoError(t, err)
			for _, size := range payload.Sizes {
				// The control plane's role may be omitted: it contains all members, and each also has per-node user data.
				if n := len(payload.Files[size.File]); n > limit || n == 0 && target.TargetID != RoleID(cluster.RoleControlPlane) {
					t.Errorf("%s: %s/%s has %d bytes, and the limit is %d: %v", platform, target.Dir(), size.File, n, limit, size.OmitReason)
				}
			}
			t.Log(platform, target.Dir(), payload.Sizes[0].Bytes, payload.Sizes[1].Bytes)
		}
	}
}
