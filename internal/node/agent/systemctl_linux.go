package agent

import (
	"context"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/command"
)

const systemctlTimeout = 10 * time.Minute

// runSystemctl enqueues a systemd job of the type verb for unit, and does not wait for the job to finish.
func runSystemctl(ctx context.Context, verb, unit string) error {
	_, err := command.Run(ctx, systemctlTimeout, []string{"systemctl", verb, "--no-block", unit})
	return err
}
