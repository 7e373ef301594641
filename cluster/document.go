package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
)

// document is the YAML tree of a cluster file.
type document struct {
	path string
	root *yaml.Node
}

// readDocument parses one YAML document that is within the limits.
func readDocument(path string, data []byte) (*document, error) {
	d := &document{path: path}
	if err := checkSize(data); err != nil {
		return nil, Problems{d.newProblem("", err.Error())}
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var n yaml.Node
		err := decoder.Decode(&n)
		switch {
		case errors.Is(err, io.EOF) && d.root == nil:
			return nil, Problems{d.newProblem("", "is empty; kubekiln init generates a template")}
		case errors.Is(err, io.EOF):
			return d, d.checkAliases()
		case err != nil:
			return nil, Problems{d.newSyntaxProblem(err, data)}
		case isNull(n.Content[0]):
		case d.root != nil:
			return nil, Problems{d.newProblemAt(&n, "", "contains a second YAML document; a file describes one cluster")}
		default:
			d.root = n.Content[0]
		}
	}
}

// syntaxErrorHints describe common copy-and-paste errors, which the parser's messages do not identify.
var syntaxErrorHints = []struct{ pattern, advice string }{
	{`^ *\t+[^\s#]`, "is indented with a tab, so use spaces there"},
	{"\u00a0", "has a no-break space, so type an ordinary one there"},
	{"^```", "is a Markdown fence, so remove it"},
}

// newSyntaxProblem extracts the line number from the parser's error, which is unstructured.
func (d *document) newSyntaxProblem(err error, data []byte) Problem {
	position := yaml.Node{Line: 1, Column: 1}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if alias, found := findAlias(message, data); found {
		return d.newProblemAt(&alias, "", "is not valid YAML: a value that starts with * is an alias, and no anchor has its name; "+
			"quote the value, or define the anchor before it")
	}
	message = strings.TrimPrefix(redact.YAMLError(err).Error(), "yaml: ")
	if _, err := fmt.Sscanf(message, "line %d:", &position.Line); err == nil {
		_, message, _ = strings.Cut(message, ": ")
	}
	// The parser may report the line before the error. An earlier match, as in a file's content, may be intentional.
	for i, line := range bytes.SplitN(data, []byte("\n"), position.Line+2) {
		line, _, _ = bytes.Cut(line, []byte("\n"))
		for _, hint := range syntaxErrorHints {
			if i+2 >= position.Line && regexp.MustCompile(hint.pattern).Match(line) {
				position.Line = i + 1
				return d.newProblemAt(&position, "", fmt.Sprintf("is not valid YAML: line %d %s", position.Line, hint.advice))
			}
		}
	}
	return d.newProblemAt(&position, "", "is not valid YAML: "+message+"; save it as UTF-8, indent with spaces, and quote values that contain punctuation")
}

func (d *document) newProblem(field, message string) Problem {
	if d == nil {
		return Problem{File: "cluster", Line: 1, Column: 1, Field: field, Message: message}
	}
	n, _ := d.findField(field)
	return d.newProblemAt(n, field, message)
}

func (d *document) newProblemAt(n *yaml.Node, field, message string) Problem {
	return Problem{File: d.path, Line: n.Line, Column: n.Column, Field: field, Message: message}
}

// findField returns the YAML node of field or, when the file does not set it, of its nearest ancestor.
func (d *document) findField(field string) (position *yaml.Node, exact bool) {
	if d.root == nil {
		return &yaml.Node{Line: 1, Column: 1}, false
	}
	position = d.root
	for n := d.root; field != ""; {
		var e mappingEntry
		if e, field = resolvePathSegment(n, field); e.value == nil || isNull(e.value) {
			return position, false
		}
		position, n = e.key, e.value
		if n.Kind == yaml.ScalarNode {
			position = n
		}
	}
	return position, true
}

// hasField reports whether the file sets field to a non-null value.
func (d *document) hasField(field string) bool {
	_, exact := d.findField(field)
	return exact
}

// resolvePathSegment resolves the first segment of field. Keys may contain dots, so it uses the longest match.
func resolvePathSegment(n *yaml.Node, field string) (next mappingEntry, rest string) {
	if inner, ok := strings.CutPrefix(field, "["); ok {
		digits, rest, _ := strings.Cut(inner, "]")
		if i, err := strconv.Atoi(digits); err == nil && i >= 0 && i < len(listItems(n)) {
			item := resolveAlias(listItems(n)[i])
			next = mappingEntry{item, item}
		}
		return next, strings.TrimPrefix(rest, ".")
	}
	for _, e := range listEntries(n, nil) {
		// Role names are case-insensitive, and leading dashes of flags are ignored.
		key := strings.TrimLeft(e.key.Value, "-")
		if len(key) > len(field) || !strings.EqualFold(field[:len(key)], key) {
			continue
		}
		after := field[len(key):]
		if (after == "" || after[0] == '.' || after[0] == '[') && (next.key == nil || len(after) < len(rest)) {
			next, rest = e, after
		}
	}
	return next, strings.TrimPrefix(rest, ".")
}

// mappingEntry is a key of a mapping and its value, with aliases resolved.
type mappingEntry struct{ key, value *yaml.Node }

// listEntries returns a mapping's explicit keys, then those from merge keys. It calls reject, unless
// that is nil, for each invalid key that it omits.
func listEntries(n *yaml.Node, reject func(key *yaml.Node, reason string)) []mappingEntry {
	if n.Kind != yaml.MappingNode {
		return nil
	}
	if reject == nil {
		reject = func(*yaml.Node, string) {}
	}
	explicit := make([]mappingEntry, 0, len(n.Content)/2)
	var merged []mappingEntry
	lines := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := resolveAlias(n.Content[i]), resolveAlias(n.Content[i+1])
		switch line, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			reject(key, "a key must be a scalar; quote a value that starts with { or [")
		case repeated:
			reject(key, fmt.Sprintf("duplicates the key in line %d; keep one of them", line))
		case key.Tag == "!!merge":
			for _, source := range listItems(value) {
				if source = resolveAlias(source); source.Kind != yaml.MappingNode {
					reject(key, "only mappings can be merged; write <<: *anchor")
				}
				merged = append(merged, listEntries(source, reject)...)
			}
		default:
			lines[key.Value] = key.Line
			explicit = append(explicit, mappingEntry{key, value})
		}
	}
	for _, e := range merged {
		if _, set := lines[e.key.Value]; !set {
			lines[e.key.Value] = e.key.Line
			explicit = append(explicit, e)
		}
	}
	return explicit
}

// listItems returns a list's elements. Any other value is treated as a single-element list.
func listItems(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// joinFieldPath returns the path of a key under a field.
func joinFieldPath(field, key string) string {
	if key = redactValue(key); len(key) > maxQuoted || strings.ContainsFunc(key, isControl) {
		key = quoteRedacted(key)
	}
	if field == "" {
		return key
	}
	return field + "." + key
}

// formatIndexPath returns the path of a list's element.
func formatIndexPath(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }
