package cluster

import (
	"errors"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
)

// redactValue hides the credentials in a rejected value, which may be a malformed URL or have no scheme.
func redactValue(value string) string {
	if atSignIndex := strings.LastIndex(value, "@"); atSignIndex > 0 && strings.Contains(value[:atSignIndex], ":") &&
		!strings.HasPrefix(value[atSignIndex:], "@sha256:") {
		value, _, _ = strings.Cut(redact.Placeholder+value[atSignIndex:], "?")
	}
	return redact.URLs(value)
}

// maxPrintedPathLength is below the length of the shortest private key in base64-encoded PEM.
const maxPrintedPathLength = 150

// mayBeFileContent reports whether a value that should be a local path looks like a URL or like inlined file content.
func mayBeFileContent(configuredPath string) bool {
	return len(configuredPath) > maxPrintedPathLength || IsURL(configuredPath) || strings.Contains(configuredPath, ",") ||
		redactValue(configuredPath) != configuredPath
}

// mayBeValueText reports whether an unknown key may be text that the parser split off a value:
// {password: a,b} has the key b, and {password:a} has the key password:a.
func mayBeValueText(e mappingEntry) bool {
	return !containsOnly(e.key.Value, alnum+"-_.") || isBlank(e.value) && e.key.Column > 1
}

// checkCommandLineValue rejects a URL with userinfo in a value that becomes part of a command line.
func checkCommandLineValue(value string) error {
	for item := range strings.SplitSeq(value, ",") {
		if u, err := url.Parse(item); err == nil && u.User != nil {
			return errors.New("has a URL with credentials, and every user of the machine can read a command line; remove the credentials")
		}
	}
	return nil
}

// findAlias returns the position of the alias in an "unknown anchor" error, for which the parser reports no line.
func findAlias(message string, data []byte) (position yaml.Node, found bool) {
	anchor, isUnknownAnchor := strings.CutPrefix(message, "unknown anchor '")
	before, _, found := strings.Cut(string(data), "*"+strings.TrimSuffix(anchor, "' referenced"))
	return yaml.Node{Line: 1 + strings.Count(before, "\n"), Column: len(before) - strings.LastIndex(before, "\n")}, isUnknownAnchor && found
}
