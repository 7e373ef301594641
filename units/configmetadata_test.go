package units

import (
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

// Installed workers authenticate with the digest that their release computed.
func TestConfigDigestEncodingIsStable(t *testing.T) {
	m := &machine.Machine{
		Files: []machine.File{{Path: "/a", Mode: 0o600, Owner: machine.Owner{UID: 1, GID: 2}, Content: []byte("abc")}},
		Units: []machine.Unit{{Name: "b.service", Enabled: true, Content: "unit"}},
		Users: []machine.User{{Name: "core", SSHKeys: []string{"k"}}},
	}
	const expected = "7a8891fe039f1275de4a301d"
	if actual := computeConfigDigest([]byte("key"), m, nil); actual != expected {
		t.Errorf("digest = %s, expected %s", actual, expected)
	}
}

func TestConfigDigestCoversConfigButNotLeafCertificates(t *testing.T) {
	g := newTestGenerator(t, oneNode)
	n := &g.cluster.Nodes[0]
	first := testutil.Must(readRelease(testutil.Must(g.BuildNode(n, true))))
	if withoutLeaves := testutil.Must(readRelease(testutil.Must(g.BuildNode(n, false)))); withoutLeaves.Config != first.Config {
		t.Error("embedding the leaf certificates changes the digest")
	}
	if first.Etcd != g.release.Versions.Etcd || first.Name != "cp1" || first.Immutable.EtcdAddress != "192.0.2.11" {
		t.Errorf("got release %+v, expected etcd %s, name cp1 and etcd address 192.0.2.11", first, g.release.Versions.Etcd)
	}
	seen := map[string]bool{first.Config: true}
	for _, setting := range []string{
		"labels: {rack: a}", "files: [{path: /etc/motd, content: a}]", "files: [{path: /etc/motd, content: a, mode: 0600}]",
		"units: [{name: fstrim.timer}]", "units: [{name: fstrim.timer, enabled: false}]",
	} {
		edited := newTestGenerator(t, oneNode+"machine: {"+setting+"}\n")
		edited = New(edited.cluster, g.secrets, edited.release)
		digest := testutil.Must(readRelease(generateMachine(t, edited, "cp1").Machine)).Config
		if seen[digest] {
			t.Errorf("setting %s does not change the digest", setting)
		}
		seen[digest] = true
	}
}
