package localcluster

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

func TestStallDetectorWaitsWhileThereIsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		detector := NewStallDetector(10 * time.Minute)
		ctx, cancel := detector.Start(t.Context())
		defer cancel()
		for _, node := range []string{"cp1", "cp2", "w1"} {
			for _, status := range []string{"the API responds", "the node is registered", "the node is Ready"} {
				time.Sleep(9 * time.Minute)
				detector.Observe(node, status)
			}
		}
		if ctx.Err() != nil {
			t.Errorf("cancelled despite progress: %v", context.Cause(ctx))
		}
	})
}

func TestStallDetectorExpiresInCrashLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		detector := NewStallDetector(10 * time.Minute)
		ctx, cancel := detector.Start(t.Context())
		defer cancel()
		for attempt := range 11 {
			detector.Observe("cp1", fmt.Sprintf("kubelet.service failed at 12:%02d:00 with the ID a%df", attempt, attempt))
			time.Sleep(time.Minute)
		}
		if cause, expected := fmt.Sprint(context.Cause(ctx)), "the cluster has made no progress for 10m0s"; cause != expected {
			t.Errorf("the cause is %q, expected %q", cause, expected)
		}
	})
}

func TestStallDetectorCountsOnlyNewEvents(t *testing.T) {
	first := console.Event{Code: console.UnitFailed, Message: "etcd.service failed"}
	for event, isProgress := range map[console.Event]bool{
		first: false,
		{Code: first.Code, Message: "kubelet.service failed"}: true,
		{Code: "other", Message: first.Message}:               true,
		{Code: console.UnitLog, Message: "a new log line"}:    false,
	} {
		synctest.Test(t, func(t *testing.T) {
			detector := NewStallDetector(10 * time.Minute)
			ctx, cancel := detector.Start(t.Context())
			defer cancel()
			detector.ObserveEvent("cp1", first)
			time.Sleep(9 * time.Minute)
			detector.ObserveEvent("cp1", event)
			time.Sleep(9 * time.Minute)
			if actual := ctx.Err() == nil; actual != isProgress {
				t.Errorf("%+v: got progress = %t, expected %t", event, actual, isProgress)
			}
		})
	}
}
