// Package bench compares kubekiln with similar tools, for make bench. Each row of the results is a test named
// TestBench<Row> with the build tag bench: here, or in internal/test/e2e if it boots machines.
package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// Candidate is one implementation of a benchmark's task. Measure runs it once and returns the measurement.
type Candidate struct {
	Name    string
	Measure func() float64
}

// MeasureMedians measures the candidates sequentially, and returns each one's median. Every other round runs in reverse order,
// so that no candidate always absorbs the deferred kernel work of the same predecessor.
func MeasureMedians(t testing.TB, rounds int, unit string, candidates ...Candidate) []float64 {
	t.Helper()
	samples := make([][]float64, len(candidates))
	for round := range rounds {
		order := slices.All(candidates)
		if round%2 == 1 {
			order = slices.Backward(candidates)
		}
		for i, c := range order {
			samples[i] = append(samples[i], c.Measure())
		}
	}
	medians := make([]float64, len(candidates))
	for i, s := range samples {
		slices.Sort(s)
		medians[i] = (s[(rounds-1)/2] + s[rounds/2]) / 2
		Notef(t, "%s: median %.4g %s of %d runs, from %.4g to %.4g", candidates[i].Name, medians[i], unit, rounds, s[0], s[rounds-1])
	}
	return medians
}

// CompareWithPeers reports the ratio of subject's median to the lowest median of peers.
func CompareWithPeers(t testing.TB, rounds int, unit string, subject Candidate, peers ...Candidate) {
	t.Helper()
	medians := MeasureMedians(t, rounds, unit, append([]Candidate{subject}, peers...)...)
	ReportRatio(t, medians[0]/slices.Min(medians[1:]))
}

// ReportRatio reports the row's result. Call it last.
func ReportRatio(t testing.TB, ratio float64) {
	t.Helper()
	if math.IsNaN(ratio) || math.IsInf(ratio, 0) {
		t.Fatalf("the ratio is %v", ratio)
	}
	recordLine(t, fmt.Sprintf("%s ratio %.3f", strings.TrimPrefix(t.Name(), "TestBench"), ratio))
}

// Notef reports an additional measurement of the row.
func Notef(t testing.TB, format string, args ...any) {
	t.Helper()
	recordLine(t, "  "+fmt.Sprintf(format, args...))
}

// MeasureMilliseconds returns the duration of operation in milliseconds.
func MeasureMilliseconds(operation func()) float64 {
	start := time.Now()
	operation()
	return time.Since(start).Seconds() * 1000
}

// recordLine appends a line to the file that make bench prints at its end.
func recordLine(t testing.TB, line string) {
	t.Helper()
	t.Log(line)
	f, err := os.OpenFile(filepath.Join(binaries.RepositoryRoot(t), "bin", "bench.txt"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	testutil.NoError(t, err)
	defer f.Close()
	if _, err := fmt.Fprintln(f, line); err != nil {
		t.Fatal(err)
	}
}
