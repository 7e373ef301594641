package agent

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestFailedControllerRestartsWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts []time.Time
		superviseController(t.Context(), "test", func(context.Context) error {
			if starts = append(starts, time.Now()); len(starts) < 5 {
				return errors.New("failure")
			}
			return nil
		})
		if len(starts) != 5 || starts[4].Sub(starts[3]) < 4*starts[1].Sub(starts[0]) || starts[1].Equal(starts[0]) {
			t.Errorf("the controller started at %v, expected 5 starts at growing intervals", starts)
		}
	})
}
