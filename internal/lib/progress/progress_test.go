package progress

import (
	"regexp"
	"strings"
	"testing"
)

func reportSampleSteps(r *Reporter) {
	r.StartStep("Writing %s", "100% of it")
	r.Printf("a note")
	r.StartStep("Checking")
	r.FinishStep()
	r.FinishStep()
}

func TestNonTerminalOutputIsPlainLines(t *testing.T) {
	var out strings.Builder
	reportSampleSteps(New(&out))
	reportSampleSteps(nil)
	if expected := "Writing 100% of it\na note\nChecking\n"; out.String() != expected {
		t.Errorf("got %q, expected %q", out.String(), expected)
	}
}

func TestTerminalRetainsOnlyMessagesAndFinishedSteps(t *testing.T) {
	var out strings.Builder
	reportSampleSteps(&Reporter{w: &out, isTerminal: true})
	screen := regexp.MustCompile(`.*`+regexp.QuoteMeta(eraseLine)).ReplaceAllString(out.String(), "")
	if expected := `^a note\nWriting 100% of it \([\d.]+s\)\nChecking \([\d.]+s\)\n$`; !regexp.MustCompile(expected).MatchString(screen) {
		t.Errorf("the screen shows %q, expected %s", screen, expected)
	}
}
