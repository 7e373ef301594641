// Package upstream lists which flags, feature gates, admission plugins and kubelet settings each
// supported Kubernetes release accepts, so that a mistake is detected on the workstation.
//
// Each line of a table has a name, a kind and, unless all releases support it, a range of minor versions. The etcd table
// uses the minor version of the Kubernetes release that includes that etcd.
package upstream

import (
	"embed"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
)

//go:embed tables
var files embed.FS

// Table maps a name to its kind in each range of releases, oldest first.
type Table map[string][]versionRange

type versionRange struct {
	kind        string
	first, last int
}

// Flags returns a component's flags. A kind is bool, int, int32, uint, float, duration, ip or string.
func Flags(component string) Table { return loadTable(component) }

// FeatureGates returns the gates. A kind is bool, or the true or false to which the gate is locked.
func FeatureGates() Table { return loadTable("feature-gates") }

// AdmissionPlugins returns the API server's admission plugins.
func AdmissionPlugins() Table { return loadTable("admission-plugins") }

// KubeletFields returns KubeletConfiguration's fields by their dotted paths. A kind is that of a flag,
// or object, with the optional prefix "list:" or "map:".
func KubeletFields() Table { return loadTable("kubelet-config") }

var tableCache sync.Map

func loadTable(name string) Table {
	if t, ok := tableCache.Load(name); ok {
		return t.(Table)
	}
	data, err := files.ReadFile("tables/" + name + ".txt")
	if err != nil {
		panic(err)
	}
	t := Table{}
	for line := range strings.Lines(string(data)) {
		fields := strings.Fields(line)
		versions := versionRange{kind: fields[1], last: math.MaxInt}
		if len(fields) > 2 {
			if _, err := fmt.Sscanf(fields[2], "%d-%d", &versions.first, &versions.last); err != nil {
				panic(fmt.Errorf("table %s: %q: %w", name, line, err))
			}
		}
		t[fields[0]] = append(t[fields[0]], versions)
	}
	tableCache.Store(name, t)
	return t
}

// LookupKind returns the kind of a name in Kubernetes 1.minor, and whether that release supports it.
func (t Table) LookupKind(name string, minor int) (string, bool) {
	for _, versions := range t[name] {
		if versions.first <= minor && minor <= versions.last {
			return versions.kind, true
		}
	}
	return "", false
}

// LookupVersionRange returns the first and last minor version that support name, and whether any version does.
func (t Table) LookupVersionRange(name string) (first, last int, found bool) {
	ranges := t[name]
	if len(ranges) == 0 {
		return 0, 0, false
	}
	return ranges[0].first, ranges[len(ranges)-1].last, true
}

// ListNames returns the sorted names that Kubernetes 1.minor supports.
func (t Table) ListNames(minor int) []string {
	var names []string
	for name := range t {
		if _, ok := t.LookupKind(name, minor); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
