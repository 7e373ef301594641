package cloudinit

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// yamlString is a string that also parses as a string in YAML 1.1, which cloud-init uses. In that version, unquoted
// 52:54:00:12:34:56 is a number, off is false and = is an error.
type yamlString string

// MarshalYAML quotes everything except paths, flags and identifiers, and encodes multi-line text as a literal block.
func (t yamlString) MarshalYAML() (any, error) { return t.toNode(), nil }

func (t yamlString) toNode() *yaml.Node {
	s := string(t)
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: s, Style: yaml.DoubleQuotedStyle}
	switch {
	case isPlainScalar(s):
		node.Style = 0
	case isLiteralBlock(s):
		node.Style = yaml.LiteralStyle
	}
	return node
}

// isPlainScalar reports whether every YAML version parses unquoted s as a string.
func isPlainScalar(s string) bool {
	switch strings.ToLower(s) {
	case "y", "n", "yes", "no", "on", "off", "true", "false", "null":
		return false
	}
	const letters = "/abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	rest := strings.TrimLeft(s, "-")
	return rest != "" && strings.Contains(letters, rest[:1]) && strings.Trim(rest, letters+"0123456789._-") == ""
}

// isLiteralBlock reports whether s is ASCII that a literal block preserves exactly.
func isLiteralBlock(s string) bool {
	return strings.Contains(s, "\n") && s[0] > ' ' &&
		!strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && r != '\t' && (r < ' ' || r > '~') })
}

func toYAMLStrings(values []string) []yamlString {
	out := make([]yamlString, len(values))
	for i, v := range values {
		out[i] = yamlString(v)
	}
	return out
}

func marshalDocument(firstLine string, document any) ([]byte, error) {
	out := bytes.NewBufferString(firstLine)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(document); err != nil {
		return nil, fmt.Errorf("encode cloud-init YAML: %w", err)
	}
	err := encoder.Close()
	return escapeUnicode(out.Bytes()), err
}

// escapeUnicode escapes non-ASCII characters, which cloud-init corrupts in a gzipped MIME part. yamlString emits them
// only in double-quoted scalars, where escapes are valid.
func escapeUnicode(document []byte) []byte {
	out := make([]byte, 0, len(document))
	for _, r := range string(document) {
		if r <= unicode.MaxASCII {
			out = append(out, byte(r))
		} else {
			out = fmt.Appendf(out, `\U%08X`, r)
		}
	}
	return out
}
