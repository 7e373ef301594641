package cluster

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// maxQuoted is the maximum number of bytes of a user's value that a message quotes.
const maxQuoted = 80

func quoteRedacted(s string) string {
	s = redactValue(s)
	if len(s) > maxQuoted {
		s = strings.ToValidUTF8(s[:maxQuoted], "") + "..."
	}
	return strconv.Quote(s)
}

// isControl reports whether a character could end a line of a unit, a rule or a config file.
func isControl(r rune) bool { return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' }

// parseEnum returns the choice that equals s, ignoring case.
func parseEnum(s string, choices ...string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(s), choice) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%s is unknown; choose one of %s", quoteRedacted(s), strings.Join(choices, ", "))
}

// findClosestMatch returns the choice with the smallest edit distance from s, and whether s is a plausible typo of it.
func findClosestMatch(s string, choices []string) (best string, isClose bool) {
	s = strings.ToLower(s[:min(len(s), maxQuoted)])
	minimum := 0
	for _, choice := range choices {
		if d := computeEditDistance(s, strings.ToLower(choice)); best == "" || d < minimum {
			best, minimum = choice, d
		}
	}
	return best, best != "" && minimum <= max(2, len(s)/3)
}

func computeEditDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// removedKeyHints contains migration hints for settings that other tools have and Kubernetes has removed.
// The keys are in lower case, without dashes or underscores.
var removedKeyHints = map[string]string{
	"basicauth":           noBasicAuth,
	"basicauthfile":       noBasicAuth,
	"insecureport":        noInsecurePort,
	"insecureaddress":     noInsecurePort,
	"insecurebindaddress": noInsecurePort,
	"hyperkube":           "hyperkube was removed from Kubernetes, so name each component's image under images.names",
}

func (l *loader) reportUnknownKey(e mappingEntry, field string, keys []Key) {
	if l.isFull() {
		return
	}
	key := e.key
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.Name
	}
	best, isClose := findClosestMatch(key.Value, names)
	message, isRemoved := removedKeyHints[strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(key.Value))]
	switch {
	case isRemoved:
	case mayBeValueText(e) && (!isClose || strings.ContainsAny(key.Value, ":=")):
		l.rejectf(key, field, "has an unknown key, which is not shown because it may be part of a secret; "+
			"put a space after each colon, quote a value that has a comma, and use only the keys %s", strings.Join(names, ", "))
		return
	case isClose:
		message = fmt.Sprintf("unknown key; did you mean %q?", best)
		l.markRejected(joinFieldPath(field, best))
	default:
		message = fmt.Sprintf("unknown key; the nearest is %q, of %s", best, strings.Join(names, ", "))
	}
	l.addProblem(l.newProblemAt(key, joinFieldPath(field, key.Value), message))
}
