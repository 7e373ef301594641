package localcluster

import (
	"context"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// variableTokens matches the tokens that differ between repetitions of one message: times, counters and identifiers.
var variableTokens = regexp.MustCompile(`\S*\d\S*`)

// StallDetector cancels a context when no new status has been observed for a timeout.
// A status that repeats, as in a crash loop, is no progress. It is safe for concurrent use.
type StallDetector struct {
	timeout time.Duration

	mu    sync.Mutex
	seen  map[[2]string]bool
	timer *time.Timer
}

// NewStallDetector returns a detector whose timeout has not started.
func NewStallDetector(timeout time.Duration) *StallDetector {
	return &StallDetector{timeout: timeout, seen: map[[2]string]bool{}}
}

// Start starts the timeout, and returns a context that is cancelled when it expires.
func (d *StallDetector) Start(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timer = time.AfterFunc(d.timeout, func() { cancel(fmt.Errorf("the cluster has made no progress for %s", d.timeout)) })
	return ctx, func() { cancel(nil) }
}

// Observe restarts the timeout if source has not reported this status before.
func (d *StallDetector) Observe(source, status string) {
	key := [2]string{source, variableTokens.ReplaceAllString(status, "")}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.seen[key] && d.timer != nil {
		d.timer.Reset(d.timeout)
	}
	d.seen[key] = true
}

// ObserveEvent restarts the timeout if source has not printed an event with this code and message before. The log excerpt
// of a failed unit is never progress, because it may differ at each restart.
func (d *StallDetector) ObserveEvent(source string, event console.Event) {
	if event.Code != console.UnitLog {
		d.Observe(source, string(event.Code)+" "+event.Message)
	}
}
