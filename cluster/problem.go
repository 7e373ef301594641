package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxProblems bounds the work and the output that one invalid file can cause.
const maxProblems = 1000

// Problem is one validation error in a cluster file.
type Problem struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	// Field is a path such as nodes[2].address. It is empty when the error applies to the entire file.
	Field   string `json:"field"`
	Message string `json:"message"`
}

// Error returns FILE:LINE:COL: field: message.
func (p Problem) Error() string {
	return fmt.Sprintf("%s:%d:%d: %s: %s", p.File, p.Line, p.Column, cmp.Or(p.Field, "file"), p.Message)
}

// Problems lists the validation errors of a cluster file, sorted by position.
type Problems []Problem

// Error returns one problem per line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// Problemf returns a Problem at a field such as pki.ca.cert, for an error that only a later stage can
// detect. A field that the file omits gets the position of its nearest ancestor.
func (c *Cluster) Problemf(field, format string, args ...any) error {
	return c.source.newProblem(field, fmt.Sprintf(format, args...))
}

// problemCollector collects the problems of one file.
type problemCollector struct {
	*document
	problems Problems
	seen     map[Problem]bool
	// rejectedFields contains the fields whose values were rejected, and their ancestors.
	rejectedFields map[string]bool
}

func (r *problemCollector) addProblem(p Problem) {
	// An inherited or aliased value is visited many times, but reported once.
	key := p
	if p.Line > 1 {
		key.Field = ""
	}
	if r.seen[key] || r.isFull() {
		return
	}
	r.seen[key] = true
	r.problems = append(r.problems, p)
}

func (r *problemCollector) isFull() bool { return len(r.problems) >= maxProblems }

// errorf reports a field, unless its value was already rejected, which suppresses cascading errors.
func (r *problemCollector) errorf(field, format string, args ...any) {
	if !r.isFull() && !r.rejectedFields[field] {
		r.addProblem(r.newProblem(field, fmt.Sprintf(format, args...)))
	}
}

func (r *problemCollector) markRejected(field string) {
	for field != "" && !r.isFull() {
		r.rejectedFields[field] = true
		field = field[:max(0, strings.LastIndexAny(field, ".["))]
	}
}

// describeLocation returns field and its line number, for a problem that involves two fields.
func (r *problemCollector) describeLocation(field string) string {
	if r.isFull() {
		return field
	}
	if n, exact := r.findField(field); exact {
		return fmt.Sprintf("%s (line %d)", field, n.Line)
	}
	return field + " (by default)"
}

func (r *problemCollector) toError() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int {
		return cmp.Or(a.Line-b.Line, a.Column-b.Column, strings.Compare(a.Field, b.Field))
	})
	if r.isFull() {
		last := &r.problems[len(r.problems)-1]
		last.Message += fmt.Sprintf(" (stopped after %d problems)", maxProblems)
	}
	return r.problems
}
