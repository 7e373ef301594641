package await

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func TestUntilReturnsLastErrorOnCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	reasons := []error{errors.New("first"), errors.New("second")}
	attemptCount := 0
	err := Until(ctx, "the dependency", func() error {
		if attemptCount++; attemptCount == len(reasons) {
			cancel()
		}
		return reasons[attemptCount-1]
	})
	if !errors.Is(err, reasons[1]) || !strings.Contains(err.Error(), "the dependency") {
		t.Errorf("got %v", err)
	}
}
