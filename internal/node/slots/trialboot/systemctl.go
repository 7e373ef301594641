package trialboot

import (
	"context"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/command"
)

// systemctlTimeout bounds each call of systemctl. A restart of etcd blocks until the member has a quorum.
var systemctlTimeout = 2 * time.Minute

// runSystemctl returns the standard output of systemctl.
func runSystemctl(ctx context.Context, arguments ...string) (string, error) {
	return command.Run(ctx, systemctlTimeout, append([]string{"systemctl"}, arguments...))
}
