package testutil

import (
	"regexp"
	"strings"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// EventPattern returns a regular expression for a console line with the given code, whose message contains the values in
// that order. The values are the event's parameters, such as a node's name or a device, and not its prose.
func EventPattern(code console.Code, values ...string) string {
	var pattern strings.Builder
	pattern.WriteString(`kubekiln: [^\n]*`)
	for _, value := range values {
		pattern.WriteString(regexp.QuoteMeta(value) + `[^\n]*`)
	}
	return pattern.String() + regexp.QuoteMeta(" ["+string(code)+"]")
}
