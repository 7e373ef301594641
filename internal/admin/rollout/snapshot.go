package rollout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/admin/etcdadmin"
	"github.com/kubekiln/kubekiln/internal/build/gitignore"
	"github.com/kubekiln/kubekiln/internal/client/etcd"
)

// SnapshotDirectory is the default directory of snapshots, beside the cluster file. Unlike the output directory,
// it cannot be regenerated.
const SnapshotDirectory = "upgrade-snapshots"

func (r *Rollout) saveSnapshot(ctx context.Context) error {
	if len(r.Project.Cluster.ListEtcdMembers()) == 0 {
		r.Progress.Printf("etcd is external, so no snapshot is taken")
		return nil
	}
	path, err := prepareSnapshotPath(r.Project.Cluster, r.SnapshotPath, time.Now())
	if err != nil {
		return fmt.Errorf("create the snapshot's directory: %w", err)
	}
	r.Progress.StartStep("Saving a snapshot of etcd to %s", path)
	return retryWithTimeout(ctx, apiRetryTimeout, func() error {
		return r.withEtcd(func(etcdCluster *etcdadmin.Cluster) error {
			_, err := etcdCluster.SaveSnapshot(ctx, path)
			return permanentIf(errors.Is(err, fs.ErrPermission), err)
		})
	})
}

// prepareSnapshotPath creates the directory of requestedPath or, if that is empty, SnapshotDirectory with a
// .gitignore that covers all of it.
func prepareSnapshotPath(c *cluster.Cluster, requestedPath string, now time.Time) (string, error) {
	if requestedPath != "" {
		return requestedPath, os.MkdirAll(filepath.Dir(requestedPath), 0o700)
	}
	directory := filepath.Join(c.Dir, SnapshotDirectory)
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return "", err
	}
	path := filepath.Join(directory, c.Name+"-"+now.UTC().Format(etcd.SnapshotSuffix))
	return path, gitignore.IgnoreDirectory(directory)
}
