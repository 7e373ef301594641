package etcdlog

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

func TestRunPeriodicallyPrintsEachNewErrorWithItsCode(t *testing.T) {
	var output strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&output)
	coded, uncoded := fmt.Errorf("outer: %w", Errorf(console.EtcdSnapshotSkipped, "inner")), errors.New("uncoded")
	results := []error{coded, coded, uncoded, nil, uncoded}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		RunPeriodically(ctx, console.EtcdBackupFailed, "backup", time.Minute, func(context.Context) (err error) {
			if len(results) == 0 {
				cancel()
				return ctx.Err()
			}
			err, results = results[0], results[1:]
			return err
		})
	})
	var actual []console.Event
	for line := range strings.Lines(output.String()) {
		event, _ := console.Parse(strings.TrimSpace(line))
		actual = append(actual, event)
	}
	expected := []console.Event{
		{Code: console.EtcdSnapshotSkipped, Message: "etcd: backup: outer: inner"},
		{Code: console.EtcdBackupFailed, Message: "etcd: backup: uncoded"},
		{Code: console.EtcdBackupFailed, Message: "etcd: backup: uncoded"},
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func TestRunPeriodicallyCallsSlowTaskLessOften(t *testing.T) {
	for latency, expected := range map[time.Duration]struct{ minCalls, maxCalls int }{0: {100, 120}, time.Second: {22, 24}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			calls := 0
			RunPeriodically(ctx, console.EtcdMaintenanceFailed, "task", 5*time.Second, func(context.Context) error {
				calls++
				time.Sleep(latency)
				return nil
			})
			if calls < expected.minCalls || calls > expected.maxCalls {
				t.Errorf("latency %s: got %d calls, expected %d to %d", latency, calls, expected.minCalls, expected.maxCalls)
			}
		})
	}
}
