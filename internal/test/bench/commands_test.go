//go:build bench

package bench

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

// TestBenchCommands has no peer. Its ratio is the worst growth in time for ten times the nodes. The base is cached.
func TestBenchCommands(t *testing.T) {
	kubekiln := filepath.Join(binaries.BuildCommands(t), "kubekiln")
	var candidates []Candidate
	for _, nodeCount := range []int{10, 100} {
		file := writeClusterFile(t, nodeCount)
		base := []string{"base", file, "--artifacts", binaries.Dir(t)}
		binaries.Run(t, kubekiln, "build", file)
		binaries.Run(t, kubekiln, base...)
		for _, args := range [][]string{{"validate", file}, {"diff", file}, {"inspect", filepath.Join(filepath.Dir(file), "out")}, base} {
			candidates = append(candidates, Candidate{fmt.Sprintf("%s, %d nodes", args[0], nodeCount), func() float64 { return measureCommand(t, kubekiln, args...) }})
		}
	}
	medians, worst := MeasureMedians(t, 5, "ms", candidates...), 0.0
	for i := range len(medians) / 2 {
		worst = max(worst, medians[i+len(medians)/2]/medians[i])
	}
	ReportRatio(t, worst)
}
