package units

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/machine"
)

const (
	restoreFile = "/etc/kubekiln/restore.db"
	// maxSnapshotBytes limits the size of a snapshot embedded in the config, which is unpacked in memory at every boot.
	maxSnapshotBytes = 64 << 20
)

// addRestoreSource returns the URL or node path of the snapshot to restore, and embeds the snapshot if it is a local file.
func (b *machineBuilder) addRestoreSource() string {
	source := b.cluster.ControlPlane.Etcd.RestoreFrom
	if source == "" || cluster.IsURL(source) {
		return source
	}
	data, err := b.loadSnapshot()
	if err != nil {
		b.recordError(b.cluster.Problemf("controlPlane.etcd.restoreFrom", "%v", err))
	}
	b.addSecretFile(restoreFile, data, machine.Owner{})
	return restoreFile
}

// parseRestoreDate returns the zero time if no restore is requested. The node checks the expiry, so
// that the output does not depend on the date of the build.
func (b *machineBuilder) parseRestoreDate() time.Time {
	text := b.cluster.ControlPlane.Etcd.RestoreDate
	if text == "" {
		return time.Time{}
	}
	date, err := time.Parse(time.DateOnly, text)
	b.recordError(err)
	return date
}

func readSnapshot(c *cluster.Cluster) ([]byte, error) {
	path := c.ResolvePath(c.ControlPlane.Etcd.RestoreFrom)
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; paths are relative to the cluster file", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSnapshotBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxSnapshotBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; serve it from a web server and specify its URL", path, maxSnapshotBytes>>20)
	}
	if _, err := etcd.VerifySnapshot(bytes.NewReader(data), int64(len(data))); err != nil {
		return nil, fmt.Errorf("%s: %w; use a snapshot from kubekiln etcd snapshot or etcdctl snapshot save", path, err)
	}
	return data, nil
}
