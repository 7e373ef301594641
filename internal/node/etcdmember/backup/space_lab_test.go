//go:build lab

package backup

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/diskspace"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestBackupsLeaveSpaceOnRealFilesystem(t *testing.T) {
	const databaseSize = 16 << 20
	mountPoint := t.TempDir()
	testutil.NoError(t, unix.Mount("tmpfs", mountPoint, "tmpfs", 0, "size=320m"))
	t.Cleanup(func() { testutil.NoError(t, unix.Unmount(mountPoint, 0)) })
	b := newTestManager(filepath.Join(mountPoint, "snapshots"), 28, "")
	b.DataDir = filepath.Join(mountPoint, "etcd")
	b.statFilesystem = diskspace.Stat
	database := make([]byte, databaseSize)
	testutil.NoError(t, os.MkdirAll(filepath.Join(b.DataDir, "member/snap"), 0o700))
	testutil.WriteFile(t, filepath.Join(b.DataDir, "member/snap/db"), database, 0o600)
	b.writeSnapshot = func(_ context.Context, w io.Writer) error { _, err := w.Write(database); return err }

	for hour := range 28 {
		now := baseTime.Add(time.Duration(hour) * time.Hour)
		testutil.NoError(t, b.reconcileSnapshots(t.Context(), now))
		_, err := os.Stat(filepath.Join(b.dir, b.prefix+now.Format(etcd.SnapshotSuffix)))
		testutil.NoError(t, err)
		var stat unix.Statfs_t
		testutil.NoError(t, unix.Statfs(mountPoint, &stat))
		// Two WAL segments, and a copy of the database for defragmentation.
		if available := int64(stat.Bavail) * stat.Bsize; available < 128_000_000+databaseSize {
			t.Fatalf("snapshot %d left %d MiB available", hour+1, available>>20)
		}
	}
}
