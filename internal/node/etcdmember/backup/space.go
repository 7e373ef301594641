package backup

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	pruneInterval = 5 * time.Second
	// walReserve covers two of etcd's preallocated 64 MB WAL segments.
	walReserve = 128 << 20
	// evictionPercent is the kubelet's default imagefs.available threshold, its highest for a disk.
	evictionPercent = 15
)

// diskBudget is the state of the snapshot filesystem, in bytes.
type diskBudget struct {
	available int64
	// etcdReserve must stay available: no snapshot may use it.
	etcdReserve int64
	// evictionReserve is additional, and only the newest snapshot may use it.
	evictionReserve int64
}

// getDatabaseSize reads the file's size, which bounds that of a snapshot and is known while etcd is down.
func (b *manager) getDatabaseSize() (int64, error) {
	info, err := os.Stat(filepath.Join(b.DataDir, "member", "snap", "db"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (b *manager) getDiskBudget() (diskBudget, error) {
	stats, err := b.statFilesystem(b.dir)
	if err != nil {
		return diskBudget{}, err
	}
	budget := diskBudget{available: stats.Available, etcdReserve: walReserve, evictionReserve: stats.Total / 100 * evictionPercent}
	databaseSize, err := b.getDatabaseSize()
	if err != nil || databaseSize == 0 {
		return budget, err
	}
	dataStats, err := b.statFilesystem(b.DataDir)
	if err == nil && dataStats.Device == stats.Device {
		// One databaseSize is for growth, and one for the copy that defragmentation writes.
		budget.etcdReserve += 2 * databaseSize
	}
	return budget, err
}

// checkSpace fails if writing byteCount more bytes would use etcd's reserve.
func (b *manager) checkSpace(byteCount int64) error {
	budget, err := b.getDiskBudget()
	if err == nil && budget.available-byteCount < budget.etcdReserve {
		return etcdlog.Errorf(console.EtcdSnapshotSkipped,
			"snapshot skipped: it would leave less than the %d MiB that are reserved for etcd on the filesystem of %s", budget.etcdReserve>>20, b.dir)
	}
	return err
}

// spaceCheckingWriter aborts a snapshot if the disk fills while it is being written.
type spaceCheckingWriter struct {
	file    io.Writer
	backups *manager
}

func (w spaceCheckingWriter) Write(p []byte) (int, error) {
	if err := w.backups.checkSpace(int64(len(p))); err != nil {
		return 0, err
	}
	return w.file.Write(p)
}

type snapshotFile struct {
	name    string
	takenAt time.Time
	size    int64
}

// listSnapshots returns the snapshots of any prefix in deletion order: oldest first, except that the
// newest one taken before now is last, so that a timestamp from an incorrect clock does not displace it.
func (b *manager) listSnapshots(now time.Time) ([]snapshotFile, error) {
	entries, err := os.ReadDir(b.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []snapshotFile
	for _, entry := range entries {
		takenAt, err := time.Parse(etcd.SnapshotSuffix, entry.Name()[strings.LastIndexByte(entry.Name(), '-')+1:])
		if err != nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		files = append(files, snapshotFile{entry.Name(), takenAt, info.Size()})
	}
	slices.SortStableFunc(files, func(a, b snapshotFile) int { return a.takenAt.Compare(b.takenAt) })
	for index, file := range slices.Backward(files) {
		if !file.takenAt.After(now) {
			return append(slices.Delete(files, index, index+1), file), nil
		}
	}
	return files, nil
}

// pruneSnapshots enforces SnapshotRetention for this prefix and the diskBudget for any, and frees space for
// incomingBytes. It deletes the newest snapshot only if etcd's reserve is already in use.
func (b *manager) pruneSnapshots(now time.Time, incomingBytes int64) error {
	b.pruneMutex.Lock()
	defer b.pruneMutex.Unlock()
	files, err := b.listSnapshots(now)
	if err != nil || len(files) == 0 {
		return err
	}
	budget, err := b.getDiskBudget()
	if err != nil {
		return err
	}
	matchingCount := 0
	for _, file := range files {
		if strings.HasPrefix(file.name, b.prefix) {
			matchingCount++
		}
	}
	for index, file := range files {
		required := budget.etcdReserve
		if index < len(files)-1 {
			required += budget.evictionReserve + incomingBytes
		}
		matchesPrefix := strings.HasPrefix(file.name, b.prefix)
		exceedsCount := matchesPrefix && b.SnapshotInterval > 0 && matchingCount > max(1, b.SnapshotRetention)
		if !exceedsCount && budget.available >= required {
			continue
		}
		if matchesPrefix {
			matchingCount--
		}
		if err := os.Remove(filepath.Join(b.dir, file.name)); err != nil {
			return err
		}
		if !exceedsCount {
			etcdlog.Printf(console.EtcdSnapshotDeleted, "deleted the snapshot %s: %d MiB were available, expected %d MiB",
				file.name, budget.available>>20, required>>20)
		}
		// Some filesystems report freed blocks with a delay, so they are counted and not measured.
		budget.available += file.size
	}
	return nil
}
