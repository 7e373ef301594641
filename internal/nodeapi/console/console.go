// Package console defines the event lines that a node prints on its console. The message of a line is human-readable and
// may change. The code at its end is machine-readable and stable:
//
//	kubekiln: node w1 is Ready [node.ready]
package console

import (
	"fmt"
	"log"
	"regexp"
	"strings"
)

// Code identifies a kind of event.
type Code string

// Stopped is the code of an error that the node cannot recover from without an operator.
const Stopped Code = "stopped"

const (
	prefix = "kubekiln: "
	// stoppedPrefix starts the message of a Stopped event.
	stoppedPrefix = "stopped: "
)

// Event is one console line.
type Event struct {
	// Code is empty in a line from a boot loader or a node that predates the codes.
	Code    Code
	Message string
}

// String returns the event's console line. If the message has several lines, the code ends the first.
func (e Event) String() string {
	first, rest, multiline := strings.Cut(e.Message, "\n")
	if e.Code == Stopped {
		first = stoppedPrefix + first
	}
	line := prefix + first + " [" + string(e.Code) + "]"
	if multiline {
		line += "\n" + rest
	}
	return line
}

// Sprintf returns the console line of an event.
func Sprintf(code Code, format string, args ...any) string {
	return Event{Code: code, Message: fmt.Sprintf(format, args...)}.String()
}

// Printf writes an event to the standard logger, whose output the node's units connect to the console.
func Printf(code Code, format string, args ...any) { log.Print(Sprintf(code, format, args...)) }

var codeSuffix = regexp.MustCompile(` \[([a-z][a-z.-]*)\]$`)

// Parse returns the event in a console line, which may start with a timestamp or a process name.
func Parse(line string) (Event, bool) {
	_, message, found := strings.Cut(line, prefix)
	if !found {
		return Event{}, false
	}
	event := Event{Message: message}
	if match := codeSuffix.FindStringSubmatch(message); match != nil {
		event = Event{Code: Code(match[1]), Message: strings.TrimSuffix(message, match[0])}
	}
	if reason, stopped := strings.CutPrefix(event.Message, stoppedPrefix); stopped && (event.Code == "" || event.Code == Stopped) {
		event = Event{Code: Stopped, Message: reason}
	}
	return event, true
}
