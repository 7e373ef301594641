package qemu

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestConsoleLinesDoNotDependOnHowOutputIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c Console
		for raw := []byte("\x1bc\x1b[?7l[\x1b[0;32m OK \x1b[0m] Started é\r\r\n\r\n\x1b]0;title\x07kubekiln: ready\n"); len(raw) > 0; {
			n, _ := c.Write(raw[:rapid.IntRange(1, len(raw)).Draw(t, "piece")])
			raw = raw[n:]
		}
		if expected := []string{"[ OK ] Started é", "kubekiln: ready"}; !slices.Equal(c.Lines(), expected) {
			t.Fatalf("got %q, expected %q", c.Lines(), expected)
		}
	})
}

func TestExpectConsumesEachLineOnce(t *testing.T) {
	var c Console
	go c.Write([]byte("boot 1\nnoise\nboot 2\n")) //nolint:errcheck // It cannot fail.
	pattern := regexp.MustCompile(`boot (\d)`)
	for _, expected := range []string{"1", "2"} {
		if match, err := c.Expect(t.Context(), pattern); err != nil || match[1] != expected {
			t.Fatalf("got %q, %v; expected boot %s", match, err, expected)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if match, err := c.Expect(ctx, pattern); !errors.Is(err, context.Canceled) {
		t.Errorf("a third Expect returned %q, %v", match, err)
	}
}
