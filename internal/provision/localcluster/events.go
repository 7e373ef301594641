package localcluster

import (
	"regexp"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// panicPattern matches the lines with which the kernel and systemd abort a boot.
var panicPattern = regexp.MustCompile(`Kernel panic|in emergency mode`)

// IsFatalLine reports whether a console line means that the machine will not join without intervention.
func IsFatalLine(line string) bool {
	event, _ := console.Parse(line)
	return event.Code == console.Stopped || panicPattern.MatchString(line)
}

// FormatEvent returns the text of an event for the user, without its code.
func FormatEvent(event console.Event) string {
	if event.Code == console.Stopped {
		return "stopped: " + event.Message
	}
	return event.Message
}
