//go:build bench

package bench

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

func TestBenchFleet(t *testing.T) {
	kubekiln, talos := filepath.Join(binaries.BuildCommands(t), "kubekiln"), installTalosctl(t)
	secrets := filepath.Join(t.TempDir(), "secrets.yaml")
	binaries.Run(t, talos, "gen", "secrets", "--output-file", secrets)
	var peakKiB int64
	build := func(nodeCount int) func() float64 {
		return func() float64 {
			file := writeClusterFile(t, nodeCount)
			defer os.RemoveAll(filepath.Dir(file))
			return MeasureMilliseconds(func() {
				peakKiB = max(peakKiB, measurePeakMemory(t, []string{kubekiln, "build", file}))
			}) / float64(nodeCount)
		}
	}
	medians := MeasureMedians(t, 3, "ms per node",
		Candidate{"kubekiln build, 5,000 nodes", build(5000)},
		Candidate{"kubekiln build, 500 nodes", build(500)},
		Candidate{"talosctl gen config, one worker at a time", func() (total float64) {
			const workers = 20
			for range workers {
				total += measureCommand(t, talos, "gen", "config", "bench", endpoint, "--with-secrets", secrets,
					"--output-types", "worker", "--output", filepath.Join(t.TempDir(), "worker.yaml"))
			}
			return total / workers
		}})
	Notef(t, "peak memory %d MiB; the time per node for 5,000 nodes is %.2f times that for 500", peakKiB>>10, medians[0]/medians[1])
	ReportRatio(t, medians[0]/medians[2])
}
