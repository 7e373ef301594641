// Package redact removes credentials from text that is printed or committed.
package redact

import (
	"errors"
	"regexp"
	"strings"
	"sync"
)

// Placeholder replaces each credential.
const Placeholder = "(hidden)"

// compileLazily defers regexp compilation, to reduce the startup time of every command.
func compileLazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	userinfoPattern   = compileLazily(`(://)[^/\s"]+(@)`)
	queryPattern      = compileLazily(`(://[^\s"?]+\?)[^\s"]+`)
	privateKeyPattern = compileLazily(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----).*?(-----END|\z)`)
	assignmentPattern = compileLazily(`(?i)((?:password|passwd|passphrase|secret|token|(?:api|access|secret)[-_]?key|key-data|authorization)` +
		`["']?[ \t]*[=:][ \t]*)(\S[^\r\n]*)`)
)

// URLs replaces the userinfo and the query of every URL in text. Either part can be a token.
func URLs(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	text = userinfoPattern().ReplaceAllString(text, "${1}"+Placeholder+"${2}")
	return queryPattern().ReplaceAllString(text, "${1}"+Placeholder)
}

// FileContent is URLs for a file or unit. It also replaces PEM private keys, and the rest of a line that
// assigns to a name such as password or token, unless the value is a boolean.
func FileContent(text string) string {
	text = privateKeyPattern().ReplaceAllString(URLs(text), "${1}"+Placeholder+"${2}")
	return assignmentPattern().ReplaceAllStringFunc(text, func(assignment string) string {
		groups := assignmentPattern().FindStringSubmatch(assignment)
		if groups[2] == "true" || groups[2] == "false" {
			return assignment
		}
		return groups[1] + Placeholder
	})
}

// yamlQuotePattern matches the parts of a go-yaml error that quote the document: an anchor's name,
// a scalar, a repeated key, or a key that is not a scalar.
var yamlQuotePattern = compileLazily("(anchor )'.*'|( )`(?s:.*)`|(key )\".*\"|(map key: ).*")

// YAMLError returns err without the document text that go-yaml quotes. An unquoted password that
// starts with * is reported as an unknown anchor, for example.
func YAMLError(err error) error {
	return errors.New(yamlQuotePattern().ReplaceAllString(err.Error(), "${1}${2}${3}${4}"+Placeholder))
}
