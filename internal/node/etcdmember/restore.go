package etcdmember

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/backup"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// revisionBump raises the restored revision above any that a surviving kubelet or controller has seen,
// so that they relist and invalidate their caches. It covers 1,000 writes per second for 11 days.
const revisionBump = "1000000000"

// restoreTimeout bounds etcdutl, which copies and hashes a database of up to 8 GiB.
const restoreTimeout = 6 * time.Hour

func (m *member) snapshotPath() string { return filepath.Join(m.memberDir(), "restore.db") }

// fetchSnapshot copies RestoreFrom to snapshotPath, unless a complete copy with expectedChecksum exists.
// If expectedChecksum is empty, it reuses only a copy that this process fetched, since an older
// copy can be from another restoreFrom. It returns the checksum.
func (m *member) fetchSnapshot(ctx context.Context, expectedChecksum string) (string, error) {
	if sum, err := computeSnapshotChecksum(m.snapshotPath()); err == nil && sum == cmp.Or(expectedChecksum, m.fetchedChecksum) {
		return sum, nil
	}
	if err := backup.Download(ctx, m.RestoreFrom, m.snapshotPath()); err != nil {
		return "", etcdlog.Errorf(console.EtcdRestoreDownloadFailed, "download the snapshot in restoreFrom: %w", err)
	}
	sum, err := computeSnapshotChecksum(m.snapshotPath())
	if err != nil {
		return "", etcdlog.Errorf(console.EtcdRestoreSnapshotInvalid, "verify the snapshot in restoreFrom: %w", err)
	}
	if expectedChecksum != "" && sum != expectedChecksum {
		return "", etcdlog.Errorf(console.EtcdRestoreSnapshotChanged, "the snapshot in restoreFrom has checksum %s, expected %s: "+
			"provide the snapshot with which the restore began, or re-image every member to restart the restore", sum, expectedChecksum)
	}
	m.fetchedChecksum = sum
	return sum, nil
}

func computeSnapshotChecksum(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	return etcd.VerifySnapshot(f, info.Size())
}

// restoreSnapshot restores the snapshot of the bootstrap decision into the data directory. The WAL directory is renamed last.
func (m *member) restoreSnapshot(ctx context.Context, decision *bootstrapDecision) error {
	if _, err := m.fetchSnapshot(ctx, decision.Snapshot); err != nil {
		return err
	}
	m.logStatus(console.EtcdRestoring, "every member is blank: restoring the snapshot %.12s", decision.Snapshot)
	workDir := filepath.Join(m.memberDir(), "restore")
	if err := errors.Join(os.RemoveAll(workDir), os.RemoveAll(m.snapDir())); err != nil {
		return err
	}
	var stderr bytes.Buffer
	_, err := command.Run(ctx, restoreTimeout, []string{
		"etcdutl", "snapshot", "restore", m.snapshotPath(),
		"--data-dir", workDir, "--name", m.self.Name, "--initial-advertise-peer-urls", formatPeerURL(m.self),
		"--initial-cluster", strings.Join(decision.Members, ","), "--initial-cluster-token", decision.Token,
		"--bump-revision", revisionBump, "--mark-compacted",
	}, func(cmd *exec.Cmd) { cmd.Stderr = &stderr })
	if err != nil {
		// Only the last line is quoted. The others have timestamps, with which every retry would be logged.
		output := bytes.TrimSpace(stderr.Bytes())
		return fmt.Errorf("%w: %s", err, output[bytes.LastIndexByte(output, '\n')+1:])
	}
	if err := m.chownAndSyncTree(workDir); err != nil {
		return err
	}
	for _, target := range []string{m.snapDir(), m.walDir()} {
		if err := os.Rename(filepath.Join(workDir, "member", filepath.Base(target)), target); err != nil {
			return err
		}
		if err := atomicfile.SyncDir(m.memberDir()); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(workDir), os.Remove(m.snapshotPath()))
}
