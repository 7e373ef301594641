package agent

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/node/host/certs"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// renewalCheckInterval is the wall-clock interval between two checks. A clock step counts toward it.
const renewalCheckInterval = time.Hour

func (a *agent) renewCredentials(ctx context.Context) error {
	var lastCheck time.Time
	return runReconcileLoop(ctx, "renew certificates", func() (triggers, error) {
		now := time.Now()
		// Round strips the monotonic reading, which no step of the clock affects.
		wallElapsed := now.Round(0).Sub(lastCheck)
		if wallElapsed.Abs() < renewalCheckInterval {
			return triggers{}, nil
		}
		issued, err := certs.IssueDue(a.root, a.config.Credentials, now)
		if len(issued) > 0 {
			console.Printf(console.CertificatesRenewed, "renewed the certificates %s", strings.Join(issued, ", "))
		}
		if step := wallElapsed - now.Sub(lastCheck); err == nil && step > renewalCheckInterval {
			err = a.restartKubeletAfterClockStep(ctx)
		}
		if err == nil {
			lastCheck = now
		}
		return triggers{}, err
	})
}

// restartKubeletAfterClockStep restarts a kubelet that renews its own certificates, because its timers do not detect a
// forward clock step. Its pods keep running.
func (a *agent) restartKubeletAfterClockStep(ctx context.Context) error {
	if _, err := os.Stat(a.root.Path(config.KubeletClientCert)); err == nil {
		return runSystemctl(ctx, "try-restart", "kubelet.service")
	}
	return nil
}
