// Package progress reports long-running operations: a live status line on a terminal, and plain lines elsewhere.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const eraseLine = "\r\x1b[K"

// Reporter shows one step at a time. It is safe for concurrent use, and a nil Reporter shows nothing.
type Reporter struct {
	w          io.Writer
	isTerminal bool

	mu          sync.Mutex
	step        string
	started     time.Time
	redrawTimer *time.Timer
}

// New returns a Reporter that writes to w.
func New(w io.Writer) *Reporter {
	f, ok := w.(*os.File)
	return &Reporter{w: w, isTerminal: ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"}
}

// StartStep ends the current step and begins another.
func (r *Reporter) StartStep(format string, args ...any) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finishStepLocked()
	r.step, r.started = fmt.Sprintf(format, args...), time.Now()
	if !r.isTerminal {
		fmt.Fprintln(r.w, r.step)
	}
	r.drawStatusLine()
}

// Printf prints a permanent line above the status line.
func (r *Reporter) Printf(format string, args ...any) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isTerminal {
		fmt.Fprint(r.w, eraseLine)
	}
	fmt.Fprintf(r.w, format+"\n", args...)
	r.drawStatusLine()
}

// FinishStep ends the current step, if there is one. Call it before anything else writes to the terminal.
func (r *Reporter) FinishStep() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finishStepLocked()
}

func (r *Reporter) finishStepLocked() {
	if r.isTerminal && r.step != "" {
		r.redrawTimer.Stop()
		fmt.Fprintf(r.w, "%s%s (%.1fs)\n", eraseLine, r.step, time.Since(r.started).Seconds())
	}
	r.step = ""
}

func (r *Reporter) drawStatusLine() {
	if !r.isTerminal || r.step == "" {
		return
	}
	const noWrap, wrap, frame = "\x1b[?7l", "\x1b[?7h", 125 * time.Millisecond
	elapsed := time.Since(r.started)
	fmt.Fprintf(r.w, "%s%s%c %s %ds%s", eraseLine, noWrap, `|/-\`[elapsed/frame%4], r.step, elapsed/time.Second, wrap)
	if r.redrawTimer != nil {
		r.redrawTimer.Stop()
	}
	r.redrawTimer = time.AfterFunc(frame, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.drawStatusLine()
	})
}
