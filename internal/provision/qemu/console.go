package qemu

import (
	"bytes"
	"context"
	"regexp"
	"strings"
	"sync"
)

// maxLineLength limits the memory used for guest output that has no line terminators.
const maxLineLength = 64 << 10

// controlSequences matches terminal escape sequences and control characters other than the tab.
var controlSequences = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[P\]][^\x07\x1b]*(\x07|\x1b\\)|.)|[\x00-\x08\x0a-\x1f\x7f-\x9f]`)

// Console is a serial port's output as lines of plain text. The zero value is ready to use.
type Console struct {
	// OnLine, if set before the VM starts, is called with each line in order.
	OnLine func(line string)

	mu      sync.Mutex
	partial []byte
	lines   []string
	// nextIndex is the index of the first line that Expect has not consumed.
	nextIndex int
	changed   chan struct{}
}

// Write appends raw serial output.
func (c *Console) Write(p []byte) (int, error) {
	for chunk := range bytes.Lines(p) {
		c.partial = append(c.partial, chunk...)
		if chunk[len(chunk)-1] == '\n' || len(c.partial) >= maxLineLength {
			c.flushLine()
		}
	}
	return len(p), nil
}

func (c *Console) flushLine() {
	line := strings.TrimSpace(string(controlSequences.ReplaceAll(c.partial, nil)))
	c.partial = c.partial[:0]
	if line == "" {
		return
	}
	if c.OnLine != nil {
		c.OnLine(line)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lines = append(c.lines, line)
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// Lines returns every line so far.
func (c *Console) Lines() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lines[:len(c.lines):len(c.lines)]
}

// Expect waits for a line that matches pattern and follows the previous match, and returns the submatches.
func (c *Console) Expect(ctx context.Context, pattern *regexp.Regexp) ([]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := c.nextIndex; ; {
		for ; i < len(c.lines); i++ {
			if match := pattern.FindStringSubmatch(c.lines[i]); match != nil {
				c.nextIndex = i + 1
				return match, nil
			}
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
}

// Tail returns the last count lines as text.
func (c *Console) Tail(count int) string {
	lines := c.Lines()
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
