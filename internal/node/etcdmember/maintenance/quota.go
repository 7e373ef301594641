package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	// quotaFileFormat takes the configured quota and its override.
	quotaFileFormat = "CONFIGURED_QUOTA=%d\n" + config.EtcdQuotaVariable + "=--" + cluster.EtcdQuotaFlag + "=%d\n"
	restartTimeout  = 10 * time.Minute
)

// quotaOverride is the quota from "kubekiln etcd apply-quota". It persists in an environment file of
// etcd.service, until the node boots with another configured quota.
type quotaOverride struct {
	path        string
	configured  int64
	restartEtcd func(context.Context) error

	mutex sync.Mutex
	// bytes is 0 without an override.
	bytes atomic.Int64
}

func (q *quotaOverride) getEffectiveQuota() int64 {
	return cmp.Or(q.bytes.Load(), q.configured, etcd.DefaultQuota)
}

func (q *quotaOverride) load() error {
	text, err := os.ReadFile(q.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var configured, bytes int64
	if err == nil {
		_, err = fmt.Sscanf(string(text), quotaFileFormat, &configured, &bytes)
	}
	if err != nil {
		return fmt.Errorf("read the quota override %s: %w", q.path, err)
	}
	if configured != q.configured {
		return os.Remove(q.path)
	}
	q.bytes.Store(bytes)
	return nil
}

// setQuota persists bytes, and restarts etcd unless runningQuota equals it.
func (q *quotaOverride) setQuota(ctx context.Context, bytes, runningQuota int64) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if err := os.MkdirAll(filepath.Dir(q.path), 0o755); err != nil {
		return err
	}
	if err := atomicfile.Write(q.path, fmt.Appendf(nil, quotaFileFormat, q.configured, bytes), 0o644); err != nil {
		return err
	}
	if bytes != runningQuota {
		etcdlog.Printf(console.EtcdQuotaChanged, "restarting with %s=%d", cluster.EtcdQuotaFlag, bytes)
		if err := q.restartEtcd(ctx); err != nil {
			return err
		}
	}
	q.bytes.Store(bytes)
	return nil
}

func restartEtcd(ctx context.Context) error {
	_, err := command.Run(ctx, restartTimeout, []string{"systemctl", "restart", "etcd.service"})
	return err
}
