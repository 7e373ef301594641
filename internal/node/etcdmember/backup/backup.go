// Package backup takes, prunes and uploads an etcd member's scheduled snapshots, and downloads a snapshot for a restore.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/diskspace"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// manager takes, prunes and uploads a member's periodic snapshots.
type manager struct {
	*config.Etcd
	dir string
	// prefix is the start of each file name. The timestamp follows it.
	prefix           string
	writeSnapshot    func(context.Context, io.Writer) error
	statFilesystem   func(path string) (diskspace.Stats, error)
	lastUploadedName string
	// pruneMutex serializes pruneSnapshots.
	pruneMutex sync.Mutex
}

// Run takes snapshots with writeSnapshot until ctx ends. Their file names start with prefix. It schedules them from the
// file names and the wall clock, so that a reboot does not delay the next one.
func Run(ctx context.Context, settings *config.Etcd, prefix string, writeSnapshot func(context.Context, io.Writer) error) {
	b := &manager{Etcd: settings, dir: config.EtcdSnapshotDir, prefix: prefix, writeSnapshot: writeSnapshot, statFilesystem: diskspace.Stat}
	if b.SnapshotInterval > 0 {
		go etcdlog.RunPeriodically(ctx, console.EtcdBackupFailed, "backup", min(b.SnapshotInterval, time.Minute),
			func(ctx context.Context) error { return b.reconcileSnapshots(ctx, time.Now()) })
	}
	// Pruning has a separate loop, so that a slow upload does not delay it. It also runs with snapshots disabled.
	etcdlog.RunPeriodically(ctx, console.EtcdPruneFailed, "prune snapshots", pruneInterval,
		func(context.Context) error { return b.pruneSnapshots(time.Now(), 0) })
}

func (b *manager) reconcileSnapshots(ctx context.Context, now time.Time) error {
	if err := os.MkdirAll(b.dir, 0o700); err != nil {
		return err
	}
	files, err := os.ReadDir(b.dir)
	if err != nil {
		return err
	}
	var latest string
	for _, file := range files {
		if strings.HasPrefix(file.Name(), ".") && strings.HasSuffix(file.Name(), ".tmp") {
			_ = os.Remove(filepath.Join(b.dir, file.Name())) // Left by a power failure. The next iteration retries on error.
		}
		takenAt, err := time.Parse(etcd.SnapshotSuffix, strings.TrimPrefix(file.Name(), b.prefix))
		if age := now.Sub(takenAt); err == nil && age >= 0 && age < b.SnapshotInterval {
			latest = file.Name()
		}
	}
	if latest == "" {
		latest = b.prefix + now.UTC().Format(etcd.SnapshotSuffix)
		if err := b.takeSnapshot(ctx, latest, now); err != nil {
			return err
		}
	}
	return errors.Join(b.pruneSnapshots(now, 0), b.uploadSnapshot(ctx, latest))
}

func (b *manager) takeSnapshot(ctx context.Context, name string, now time.Time) error {
	expectedSize, err := b.getDatabaseSize()
	if err != nil {
		return err
	}
	// A file that cannot be deleted matters here only if the space is then insufficient.
	pruneErr := b.pruneSnapshots(now, expectedSize)
	if err := b.checkSpace(expectedSize); err != nil {
		return errors.Join(err, pruneErr)
	}
	f, err := atomicfile.Create(filepath.Join(b.dir, name), 0o600)
	if err != nil {
		return err
	}
	defer f.Discard()
	if err := b.writeSnapshot(ctx, spaceCheckingWriter{f, b}); err != nil {
		return err
	}
	return f.Commit()
}

func (b *manager) uploadSnapshot(ctx context.Context, name string) error {
	if b.UploadURL == "" || b.lastUploadedName == name {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	target, err := url.JoinPath(b.UploadURL, name)
	if err != nil {
		return fmt.Errorf("uploadURL: %w", errors.Unwrap(err))
	}
	f, err := os.Open(filepath.Join(b.dir, name))
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	response, err := sendTransferRequest(ctx, http.MethodPut, target, f, info.Size())
	if err != nil {
		return fmt.Errorf("upload %s: %w", name, err)
	}
	b.lastUploadedName = name
	return response.Close()
}
