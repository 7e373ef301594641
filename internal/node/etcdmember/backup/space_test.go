package backup

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/diskspace"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// simulatedDisk is a filesystem that contains real, sparse snapshot files and otherBytes.
type simulatedDisk struct {
	*manager
	t                 *testing.T
	total, otherBytes int64
	databaseSize      int64
}

func newSimulatedDisk(t *testing.T, total int64) *simulatedDisk {
	d := &simulatedDisk{manager: newTestManager(t.TempDir(), 28, ""), t: t, total: total}
	d.DataDir = t.TempDir()
	testutil.NoError(t, os.MkdirAll(filepath.Join(d.DataDir, "member/snap"), 0o700))
	d.statFilesystem = func(string) (diskspace.Stats, error) {
		return diskspace.Stats{Total: d.total, Available: d.getAvailable()}, nil
	}
	d.writeSnapshot = func(context.Context, io.Writer) error {
		temporary, err := filepath.Glob(filepath.Join(d.dir, ".*.tmp"))
		testutil.NoError(t, err)
		return os.Truncate(temporary[0], d.databaseSize)
	}
	return d
}

func (d *simulatedDisk) createFile(path string, size int64) {
	testutil.NoError(d.t, os.WriteFile(path, nil, 0o600))
	testutil.NoError(d.t, os.Truncate(path, size))
}

func (d *simulatedDisk) setDatabaseSize(size int64) {
	d.databaseSize = size
	d.createFile(filepath.Join(d.DataDir, "member/snap/db"), size)
}

func (d *simulatedDisk) listNames() (names []string) {
	entries, err := os.ReadDir(d.dir)
	testutil.NoError(d.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (d *simulatedDisk) getAvailable() int64 {
	available := d.total - d.otherBytes - d.databaseSize
	for _, name := range d.listNames() {
		info, err := os.Stat(filepath.Join(d.dir, name))
		testutil.NoError(d.t, err)
		available -= info.Size()
	}
	return available
}

func TestSnapshotsNeverUseEtcdReserve(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		d := newSimulatedDisk(t, rapid.Int64Range(500, 4000).Draw(rt, "totalMiB")<<20)
		d.createFile(filepath.Join(d.dir, "oldname-cp1-20200101T000000Z.db"), 300<<20)
		d.createFile(filepath.Join(d.dir, "prod-cp1-20990101T000000Z.db"), 100<<20)
		for hour := range 6 {
			d.setDatabaseSize(rapid.Int64Range(1, 400).Draw(rt, "databaseMiB") << 20)
			d.otherBytes = d.total / 100 * rapid.Int64Range(0, 90).Draw(rt, "otherPercent")
			now := baseTime.Add(time.Duration(hour) * time.Hour)
			reserve := 128<<20 + 2*d.databaseSize
			// No snapshot exceeds 400 MiB, and at most one old one must remain beside the new one.
			expectSnapshot := d.total-d.otherBytes-2*d.databaseSize-400<<20 >= reserve

			err := d.reconcileSnapshots(t.Context(), now)
			names, available := d.listNames(), d.getAvailable()
			if len(names) > 0 && available < reserve || len(names) > 1 && available < reserve+d.total/100*15 {
				rt.Fatalf("%v leave %d bytes available; the reserve is %d", names, available, reserve)
			}
			if isTaken := slices.Contains(names, d.prefix+now.Format(etcd.SnapshotSuffix)); isTaken != (err == nil) || expectSnapshot && !isTaken {
				rt.Fatalf("expectSnapshot=%t: got %v, %v", expectSnapshot, names, err)
			}
		}
	})
}

func TestSnapshotAbortsWhenDiskFillsAndKeepsPrevious(t *testing.T) {
	d := newSimulatedDisk(t, 1<<30)
	d.setDatabaseSize(1 << 20)
	testutil.NoError(t, d.reconcileSnapshots(t.Context(), baseTime))
	expected := d.listNames()
	d.writeSnapshot = func(_ context.Context, w io.Writer) error {
		d.otherBytes = 900 << 20
		_, err := io.WriteString(w, "data")
		return err
	}
	if err := d.reconcileSnapshots(t.Context(), baseTime.Add(time.Hour)); err == nil || !slices.Equal(d.listNames(), expected) {
		t.Errorf("got %v and %v, expected an error and %v", err, d.listNames(), expected)
	}
}

func TestDisabledSnapshotsArePrunedOnlyForSpace(t *testing.T) {
	d := newSimulatedDisk(t, 1<<30)
	d.setDatabaseSize(10 << 20)
	for hour := range 3 {
		testutil.NoError(t, d.reconcileSnapshots(t.Context(), baseTime.Add(time.Duration(hour)*time.Hour)))
	}
	d.createFile(filepath.Join(d.dir, "notes"), 0)
	d.SnapshotInterval, d.SnapshotRetention = 0, 0
	for _, test := range []struct {
		otherMiB  int64
		fileCount int
	}{{0, 4}, {800, 2}, {1000, 1}} {
		d.otherBytes = test.otherMiB << 20
		testutil.NoError(t, d.pruneSnapshots(baseTime.Add(24*time.Hour), 0))
		if names := d.listNames(); len(names) != test.fileCount || names[0] != "notes" {
			t.Errorf("with %d MiB of other data, got %v, expected %d files", test.otherMiB, names, test.fileCount)
		}
	}
}
