// Package command runs external commands to completion, with a timeout.
package command

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// waitDelay limits how long Run waits for a child process that keeps the output pipes open after the command has exited.
const waitDelay = 5 * time.Second

// Run runs args[0] with the remaining arguments, and returns its standard output. It kills the command when timeout
// expires or ctx ends. Each option can change the command before it starts, for example to set its environment.
// The error quotes the command line and its output, and wraps the *exec.ExitError or the reason for the kill.
func Run(ctx context.Context, timeout time.Duration, args []string, options ...func(*exec.Cmd)) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timeout after %s: %w", timeout, context.DeadlineExceeded))
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, waitDelay
	for _, option := range options {
		option(cmd)
	}
	err := cmd.Run()
	if err == nil {
		return stdout.String(), nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if output := strings.TrimSpace(stdout.String() + stderr.String()); output != "" {
		err = fmt.Errorf("%w: %s", err, output)
	}
	return stdout.String(), fmt.Errorf("run %s: %w", strings.Join(args, " "), err)
}
