package console

import (
	"testing"

	"pgregory.net/rapid"
)

func TestParse(t *testing.T) {
	for line, expected := range map[string]Event{
		"[ 12.5] kubekiln-node[293]: kubekiln: node w1 is Ready [node.ready]": {"node.ready", "node w1 is Ready"},
		"kubekiln: stopped: no disk matches [stopped]":                        {Stopped, "no disk matches"},
		"kubekiln: stopped: slot a does not start":                            {Stopped, "slot a does not start"},
		"kubekiln: the addresses are [192.0.2.1]":                             {"", "the addresses are [192.0.2.1]"},
	} {
		if actual, found := Parse(line); !found || actual != expected {
			t.Errorf("Parse(%q) = %+v, expected %+v", line, actual, expected)
		}
	}
	if event, found := Parse("Kernel panic [stopped]"); found {
		t.Errorf("got %+v for a line that is not kubekiln's, expected no event", event)
	}
}

func TestMessageCannotChangeCode(t *testing.T) {
	fragments := rapid.SampledFrom([]string{"stopped: ", " [stopped]", " [other]", "kubekiln: ", "text", " "})
	rapid.Check(t, func(t *rapid.T) {
		expected := Event{Code: rapid.SampledFrom([]Code{Stopped, "node.ready"}).Draw(t, "code")}
		for _, fragment := range rapid.SliceOf(fragments).Draw(t, "message") {
			expected.Message += fragment
		}
		if actual, found := Parse(expected.String()); !found || actual != expected {
			t.Fatalf("got %+v, expected %+v", actual, expected)
		}
	})
}

func TestCodeEndsFirstLine(t *testing.T) {
	if actual, expected := Sprintf(Stopped, "%d disks:\n  vda", 1), "kubekiln: stopped: 1 disks: [stopped]\n  vda"; actual != expected {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}
