package cluster

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func repeatFormat(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i, i/250, i%250+1)
	}
	return text.String()
}

func generateClusterFile(workers int) string {
	return "network: {nodes: [192.0.2.0/24, 172.16.0.0/16], pods: 10.128.0.0/9}\n" + minimalFile +
		repeatFormat(workers, "  - {name: w%d, role: worker, address: 172.16.%d.%d/16, labels: {rack: a}}\n")
}

func generateOverLimitCases() map[string][2]string {
	bomb := "x-0: &a0 {a: b}\n"
	for i := range 30 {
		bomb += fmt.Sprintf("x-%[1]d: &a%[1]d {<<: [*a%[2]d, *a%[2]d, *a%[2]d]}\n", i+1, i)
	}
	return map[string][2]string{
		"size":        {minimalFile + "#" + strings.Repeat("x", MaxFileSize), "8 MiB"},
		"nodes":       {generateClusterFile(MaxNodes), "limit is 10000"},
		"many nodes":  {minimalFile + repeatFormat(300_000, "  - {name: w%[1]d}\n"), "at most 10000 nodes"},
		"tiny values": {minimalFile + "x-a: [" + strings.Repeat("a,", 4_000_000) + "]", "keys and list items"},
		"aliases":     {minimalFile + bomb, "aliases"},
		"cycle":       {minimalFile + "machine: &m {<<: *m}", "aliases"},
		"long alias":  {minimalFile + "x-a: &a " + strings.Repeat("a", 1<<20) + "\nx-b: [" + strings.Repeat("*a,", 100) + "]", "aliases"},
		"inheritance": {generateClusterFile(2000) + "machine:\n  labels:\n" + repeatFormat(1000, "    l%[1]d: a\n"), "inherited"},
		"roles":       {minimalFile + "roles:\n" + repeatFormat(maxRoles, "  r%[1]d:\n"), "roles"},
		"problems":    {minimalFile + repeatFormat(50_000, "key%[1]d: a\n"), "stopped after"},
	}
}

func TestLimits(t *testing.T) {
	for name, c := range generateOverLimitCases() {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			problems := parseProblems(t, "c.yaml", c[0])
			runtime.ReadMemStats(&after)
			if !strings.Contains(problems.Error(), c[1]) {
				t.Errorf("got %.300s, expected %q", problems.Error(), c[1])
			}
			if total := (after.TotalAlloc - before.TotalAlloc) >> 20; total > 256 {
				t.Errorf("rejecting the file allocated %d MiB, expected at most 256", total)
			}
		})
	}
	assertPrinted(t, "10000", len(mustParse(t, generateClusterFile(MaxNodes-1)).Nodes))
}

func BenchmarkParse(b *testing.B) {
	files := map[string]string{"1": minimalFile, "500": generateClusterFile(500), "5000": generateClusterFile(5000)}
	for name, c := range generateOverLimitCases() {
		files["rejected "+name] = c[0]
	}
	for name, text := range files {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = Parse("c.yaml", []byte(text))
			}
		})
	}
}
