//go:build bench

package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const endpoint = "https://192.0.2.11:6443"

const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.11}
nodeRegistration: {name: cp1, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.37.2
encryptionAlgorithm: ECDSA-P256
certificatesDir: %s
`

// writeClusterFile writes a cluster file with one control plane and nodeCount-1 workers to a new directory, and returns its path.
func writeClusterFile(t *testing.T, nodeCount int) string {
	var text strings.Builder
	text.WriteString("name: bench\nkubernetes: 1.37.2\nnetwork: {nodes: 172.16.0.0/16, pods: 10.128.0.0/9}\nnodes:\n" +
		"  - {name: cp1, role: control-plane, address: 172.16.0.11/16}\n")
	for i := range nodeCount - 1 {
		fmt.Fprintf(&text, "  - {name: w%d, role: worker, address: 172.16.%d.%d/16}\n", i, 1+i/250, 1+i%250)
	}
	return testutil.WriteFile(t, filepath.Join(t.TempDir(), "cluster.yaml"), text.String(), 0o600)
}

// measureCommand runs executable and returns its duration in milliseconds.
func measureCommand(t *testing.T, executable string, args ...string) float64 {
	return MeasureMilliseconds(func() { binaries.Run(t, executable, args...) })
}

func installTalosctl(t *testing.T) string {
	return binaries.EnsureCondaExecutable(t, "talosctl", "talosctl", "1.12")
}

func TestBenchGenerate(t *testing.T) {
	kubekiln, kubeadm, talos := filepath.Join(binaries.BuildCommands(t), "kubekiln"), filepath.Join(binaries.Dir(t), "kubeadm"), installTalosctl(t)
	CompareWithPeers(t, 21, "ms",
		Candidate{"kubekiln build", func() float64 { return measureCommand(t, kubekiln, "build", writeClusterFile(t, 1)) }},
		Candidate{"kubeadm certs and kubeconfig", func() float64 {
			dir := t.TempDir()
			config := testutil.WriteFile(t, filepath.Join(dir, "kubeadm.yaml"), fmt.Sprintf(kubeadmConfig, filepath.Join(dir, "pki")), 0o600)
			return measureCommand(t, kubeadm, "init", "phase", "certs", "all", "--config", config) +
				measureCommand(t, kubeadm, "init", "phase", "kubeconfig", "all", "--config", config, "--kubeconfig-dir", dir)
		}},
		Candidate{"talosctl gen config", func() float64 {
			return measureCommand(t, talos, "gen", "config", "bench", endpoint, "--output", t.TempDir())
		}})
}
