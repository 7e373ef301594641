package rollout

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Print writes the plan as a table. Nodes with the same batch number reboot concurrently.
func (p Plan) Print(w io.Writer, parallel int) error {
	batchNumbers := map[string]string{}
	for i, batch := range p.SplitIntoBatches(parallel) {
		for _, s := range batch {
			batchNumbers[s.Name] = fmt.Sprint(i + 1)
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BATCH\tNODE\tROLE\tACTION\tCHANGE")
	for _, s := range p {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", batchNumbers[s.Name], s.Name, sanitizeText(s.Role), s.Action, sanitizeText(s.describeChange()))
	}
	return table.Flush()
}

func (s Step) describeChange() string {
	var parts []string
	if s.Action != Keep && s.To != nil && s.Status != nil {
		from := s.Status.Running
		if from.Kubernetes != s.To.Kubernetes {
			parts = append(parts, "Kubernetes "+from.Kubernetes+" to "+s.To.Kubernetes)
		}
		if from.Etcd != s.To.Etcd && from.Etcd != "" && s.To.Etcd != "" {
			parts = append(parts, "etcd "+from.Etcd+" to "+s.To.Etcd)
		}
		if from.System != s.To.System && from.System != "" {
			parts = append(parts, "OS")
		}
		if from.Config != s.To.Config {
			parts = append(parts, "config")
		}
	}
	if s.Reason != "" {
		parts = append(parts, s.Reason)
	}
	return strings.Join(parts, "; ")
}

// ListNames returns the names of the nodes that have an action, in the plan's order.
func (p Plan) ListNames(action Action) (names []string) {
	for _, s := range p {
		if s.Action == action {
			names = append(names, s.Name)
		}
	}
	return names
}

// hasInPlaceStep reports whether any in-place step satisfies predicate.
func (p Plan) hasInPlaceStep(predicate func(Step) bool) bool {
	return slices.ContainsFunc(p, func(s Step) bool { return s.IsInPlace() && predicate(s) })
}

// sanitizeText replaces control characters with spaces, so that text from a node cannot inject terminal escape sequences.
func sanitizeText(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
