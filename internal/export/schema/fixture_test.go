package schema

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

const oneNode = `
name: test
kubernetes: 1.37.2
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
`

const (
	manifest        = "{apiVersion: v1, kind: Namespace, metadata: {name: mine}}\n"
	schedulerConfig = "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, parallelism: 3}\n"
	sshKey          = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
)

var now = time.Now()

type yamlMap = map[string]any

func parseYAML[T any](t testing.TB, text string) (value T) {
	t.Helper()
	testutil.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

// mergeMaps recursively merges overlay into base.
func mergeMaps(base, overlay yamlMap) yamlMap {
	for key, value := range overlay {
		old, wasSection := base[key].(yamlMap)
		if section, ok := value.(yamlMap); ok && wasSection {
			value = mergeMaps(old, section)
		}
		base[key] = value
	}
	return base
}

// writeCluster writes the cluster file in dir, and returns its path.
func writeCluster(t testing.TB, dir string, file yamlMap) string {
	t.Helper()
	text, err := yaml.Marshal(file)
	testutil.NoError(t, err)
	path := filepath.Join(dir, "cluster.yaml")
	testutil.WriteFile(t, path, text, 0o600)
	return path
}

// newProjectDirectory returns a directory whose bin contains a kubekiln-node for each architecture.
func newProjectDirectory(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	testutil.NoError(t, os.Mkdir(filepath.Join(dir, "bin"), 0o700))
	binaries.WriteStubNodeBinary(t, filepath.Join(dir, "bin"))
	helper := readHelper(t, dir)
	// Upstream publishes no checksum, so it must be local or pinned in the lock file.
	testutil.WriteFile(t, filepath.Join(dir, "bin", "cri-dockerd"), helper, 0o600)
	// Bytes 18 and 19 of an ELF file are its e_machine field.
	binary.LittleEndian.PutUint16(helper[18:], uint16(elf.EM_AARCH64))
	testutil.WriteFile(t, filepath.Join(dir, "bin", "arm64", "kubekiln-node"), helper, 0o600)
	return dir
}

func readHelper(t testing.TB, dir string) []byte {
	t.Helper()
	helper, err := os.ReadFile(filepath.Join(dir, "bin", "kubekiln-node"))
	testutil.NoError(t, err)
	return helper
}

func newCA(t testing.TB) pki.KeyPair {
	t.Helper()
	c, err := cluster.Parse("cluster.yaml", []byte(oneNode))
	testutil.NoError(t, err)
	s, err := pki.NewSecrets(c, now)
	testutil.NoError(t, err)
	return s.CA(pki.ClusterCA)
}
