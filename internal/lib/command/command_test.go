//go:build unix

package command

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestRunReturnsOnlyStandardOutput(t *testing.T) {
	output, err := Run(t.Context(), time.Minute, []string{"sh", "-c", "cat; echo warning >&2"}, func(cmd *exec.Cmd) {
		cmd.Stdin = strings.NewReader("input")
	})
	if output != "input" || err != nil {
		t.Errorf("got %q and %v, expected the input and no error", output, err)
	}
}

func TestRunErrorHasExitCodeAndOutput(t *testing.T) {
	_, err := Run(t.Context(), time.Minute, []string{"sh", "-c", "echo $((6 * 7)) >&2; exit 3"})
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 || !strings.HasSuffix(err.Error(), ": 42") {
		t.Errorf("got %v, expected exit code 3 and the output 42", err)
	}
}

func TestRunKillsCommandAfterTimeout(t *testing.T) {
	_, err := Run(t.Context(), 10*time.Millisecond, []string{"sleep", "3600"})
	if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "run sleep 3600: timeout after 10ms") {
		t.Errorf("got %v, expected a timeout that names the command", err)
	}
}
