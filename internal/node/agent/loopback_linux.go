package agent

import (
	"context"
	"crypto/tls"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/machine"
)

const (
	apiServerUnit = "kube-apiserver.service"
	// loopbackName selects the certificate that the API server uses for loopback connections.
	loopbackName = "apiserver-loopback-client"
	day          = 24 * time.Hour
)

// renewLoopbackCertificate restarts an API server whose loopback certificate is about to expire. The server generates that
// certificate only at startup, with a validity of three years. For a static pod, the liveness probe causes the
// restart.
func (a *agent) renewLoopbackCertificate(ctx context.Context) error {
	if _, err := os.Stat(a.root.Path(machine.UnitDir + "/" + apiServerUnit)); err != nil {
		return nil //nolint:nilerr // A static pod has no unit to restart.
	}
	// Servers that started together restart on different days.
	memberIndex := slices.IndexFunc(a.config.ControlPlane.Members, func(m config.Member) bool { return m.Name == a.name })
	margin := time.Duration(120+memberIndex) * day
	var lastCheck time.Time
	return runReconcileLoop(ctx, "renew the API server's loopback certificate", func() (triggers, error) {
		now := time.Now().Round(0)
		if now.Sub(lastCheck).Abs() < renewalCheckInterval {
			return triggers{}, nil
		}
		expiry, running := a.getLoopbackExpiry(ctx)
		if running && expiry.Sub(now) < margin {
			console.Printf(console.APIServerRestarting, "restarting the API server to renew its loopback certificate")
			if err := runSystemctl(ctx, "try-restart", apiServerUnit); err != nil {
				return triggers{}, err
			}
		}
		if running {
			lastCheck = now
		}
		return triggers{}, nil
	})
}

func (a *agent) getLoopbackExpiry(ctx context.Context) (expiry time.Time, running bool) {
	ctx, cancel := context.WithTimeout(ctx, resyncInterval)
	defer cancel()
	// The certificate is self-signed, and no data is sent.
	dialer := tls.Dialer{Config: &tls.Config{ServerName: loopbackName, InsecureSkipVerify: true}}
	conn, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(a.client.Server(), "https://"))
	if err != nil {
		return time.Time{}, false
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].NotAfter, true
}
