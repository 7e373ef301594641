package gitignore

import (
	"path"
	"strings"
)

// rules is a parsed .gitignore. It evaluates a subset of the syntax, and reports a file as not
// ignored when unsure, which costs at most a redundant line.
type rules struct {
	// lastIndex maps a line to the index of its last occurrence, so that a list of thousands of paths is not scanned.
	lastIndex map[string]int
	// scanned contains the lines that can match a path other than by being equal to its formatPattern.
	scanned []rule
}

type rule struct {
	index   int
	pattern string
	negated bool
}

func parseRules(lines []string) rules {
	r := rules{lastIndex: map[string]int{}}
	for index, line := range lines {
		r.lastIndex[line] = index
		pattern, negated := strings.CutPrefix(line, "!")
		isLiteralPath := strings.HasPrefix(line, "/") && !strings.ContainsAny(line, "*?")
		if line != "" && line[0] != '#' && !isLiteralPath {
			r.scanned = append(r.scanned, rule{index, strings.TrimRight(pattern, " "), negated})
		}
	}
	return r
}

// isIgnored applies the last rule that matches name, as git does.
func (r rules) isIgnored(name string) bool {
	literalIndex, ignored := r.lastIndex[formatPattern(name)]
	if !ignored {
		literalIndex = -1
	}
	for _, rule := range r.scanned {
		if rule.index > literalIndex && rule.matches(name) {
			ignored = !rule.negated
		}
	}
	return ignored
}

// matches may return a false positive for a negated rule, and a false negative for any other.
func (r rule) matches(name string) bool {
	if strings.Contains(r.pattern, "[") {
		// path.Match and git differ in the syntax of character classes.
		return r.negated
	}
	pattern := strings.TrimPrefix(r.pattern, "/")
	if r.negated {
		pattern = path.Base(pattern)
	}
	if r.negated || !strings.Contains(r.pattern, "/") {
		name = path.Base(name)
	}
	matched, _ := path.Match(pattern, name) // A malformed pattern matches nothing in git either.
	return matched
}

var patternEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")

// formatPattern returns the anchored pattern that matches name.
func formatPattern(name string) string { return "/" + patternEscaper.Replace(name) }
