// Package unitreport formats console messages that name a failed unit and the cause.
package unitreport

import (
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/machine"
)

const (
	// minReportInterval is the minimum time between two reports of one unit.
	minReportInterval = time.Minute
	reportDir         = "/run/kubekiln/reported"

	journalTimeout = 5 * time.Minute

	// logIndent distinguishes the journal lines from the line that names the unit.
	logIndent     = "  "
	maxLineCount  = 3
	maxLineLength = 400
)

// Exit is the exit information that systemd passes to an ExecStopPost command.
type Exit struct {
	Unit string
	// Result, Code, Status and Invocation are $SERVICE_RESULT, $EXIT_CODE, $EXIT_STATUS and $INVOCATION_ID.
	Result, Code, Status, Invocation string
}

// RecordFailure returns the console lines for a failed unit: its name and last journal lines. The result is empty if the
// unit did not fail, or was reported within the last minute.
func RecordFailure(ctx context.Context, root host.Root, exit Exit) (string, error) {
	if exit.Result == "success" || exit.Result == "exec-condition" {
		return "", nil
	}
	reportPath := path.Join(reportDir, exit.Unit)
	if info, err := os.Stat(root.Path(reportPath)); err == nil && time.Since(info.ModTime()).Abs() < minReportInterval {
		return "", nil
	}
	journal, err := command.Run(ctx, journalTimeout,
		[]string{"journalctl", "--quiet", "--output=cat", "--lines=1000", "_SYSTEMD_INVOCATION_ID=" + exit.Invocation})
	if err != nil {
		journal = fmt.Sprintf("(the journal cannot be read: %v)", err)
	}
	text := formatReport(exit, journal)
	return text, root.Write(machine.File{Path: reportPath, Content: []byte(text), Mode: 0o600})
}

// ReadLast returns the latest report on a unit during this boot as one line, or "".
func ReadLast(root host.Root, unit string) string {
	text, _ := root.Read(path.Join(reportDir, unit)) // An unreadable report is treated as absent.
	var messages []string
	for line := range strings.SplitSeq(text, "\n") {
		if event, ok := console.Parse(line); ok {
			messages = append(messages, strings.TrimPrefix(event.Message, logIndent))
		}
	}
	return strings.Join(messages, " | ")
}

func formatReport(exit Exit, journal string) string {
	lines := strings.FieldsFunc(journal, func(r rune) bool { return r == '\n' })
	// A Go process that crashes prints the reason first, and then its stack traces.
	first := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	})
	if first < 0 {
		first = max(0, len(lines)-maxLineCount)
	}
	exitSummary := strings.Join(strings.Fields(exit.Result+" "+exit.Code+" "+exit.Status), " ")
	text := console.Sprintf(console.UnitFailed, "%s failed (%s)", exit.Unit, exitSummary) + "\n"
	for _, line := range lines[first:min(len(lines), first+maxLineCount)] {
		text += console.Sprintf(console.UnitLog, logIndent+"%.*s", maxLineLength, redactLine(line)) + "\n"
	}
	return text
}

// redactLine masks possible secrets, because a console is often recorded, and replaces control characters with spaces.
func redactLine(line string) string {
	for _, rule := range [][2]string{
		{`(://)[^/\s]*@`, "$1(hidden)@"},
		{`(://[^\s?"]*\?)[^\s"]+`, "$1(hidden)"},
		{`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`, "(hidden)"},
		{`(?i)((?:password|secret|token|authorization)\\?"?\s*[=:]\s*)(?:"[^"]*"|(?:Basic |Bearer )?\S+)`, "$1(hidden)"},
		{`(^|[^\w/.-])[A-Za-z0-9+][A-Za-z0-9+/]{39,}=*`, "$1(hidden)"},
	} {
		line = regexp.MustCompile(rule[0]).ReplaceAllString(line, rule[1])
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line)
}
