package units

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/release"
)

const oneNode = `
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
`

const threeNodes = `
nodes:
  - {name: cp3, role: control-plane, address: 192.0.2.13/24, mac: "52:54:00:12:34:13"}
  - {name: cp1, role: control-plane, address: 192.0.2.11/24, mac: "52:54:00:12:34:11"}
  - {name: cp2, role: control-plane, address: 192.0.2.12/24, mac: "52:54:00:12:34:12"}
  - {name: w1, role: worker, address: 192.0.2.21/24}
`

// newTestGenerator parses a cluster file that ends with clusterYAML. files alternates names and contents of files to
// write to the same directory.
func newTestGenerator(t testing.TB, clusterYAML string, files ...string) *Generator {
	t.Helper()
	dir := t.TempDir()
	binaries.WriteStubNodeBinary(t, dir)
	for i := 0; i < len(files); i += 2 {
		testutil.WriteFile(t, filepath.Join(dir, files[i]), files[i+1], 0o600)
	}
	text := "name: test\nkubernetes: 1.37.2\nartifacts:\n  directory: .\n" + clusterYAML
	c := testutil.Must(cluster.Parse(filepath.Join(dir, "cluster.yaml"), []byte(text)))
	return New(c, testutil.Must(pki.NewSecrets(c, time.Now())), testutil.Must(release.Resolve(c, release.Pins{})))
}

// machineFixture wraps a machine with lookup and assertion methods.
type machineFixture struct {
	*machine.Machine
	t testing.TB
}

// generateMachine returns the machine of the node called name, or of that role if there is no such node.
func generateMachine(t testing.TB, g *Generator, name string) machineFixture {
	t.Helper()
	for i := range g.cluster.Nodes {
		if n := &g.cluster.Nodes[i]; n.Name == name {
			return machineFixture{testutil.Must(g.BuildNode(n, true)), t}
		}
	}
	return machineFixture{testutil.Must(g.BuildRole(name)), t}
}

// getContent returns the content of the file with that path or the unit with that name.
func (m machineFixture) getContent(name string) (string, bool) {
	for _, f := range m.Files {
		if f.Path == name {
			return string(f.Content), true
		}
	}
	for _, u := range m.Units {
		if u.Name == name {
			return u.Content, true
		}
	}
	return "", false
}

// expectContent checks that the file or unit name contains each of substrings, and none of those prefixed with "!".
func (m machineFixture) expectContent(name string, substrings ...string) {
	m.t.Helper()
	content, ok := m.getContent(name)
	if !ok {
		m.t.Fatalf("the machine has no file or unit %s", name)
	}
	for _, text := range substrings {
		text, expectedAbsent := strings.CutPrefix(text, "!")
		if strings.Contains(content, text) == expectedAbsent {
			m.t.Errorf("%s contains %q: got %v, expected %v\n%s", name, text, expectedAbsent, !expectedAbsent, content)
		}
	}
}

func (m machineFixture) expectAbsent(names ...string) {
	m.t.Helper()
	for _, name := range names {
		if _, ok := m.getContent(name); ok {
			m.t.Errorf("the machine has unexpected file or unit %s", name)
		}
	}
}
