package outputdir

import (
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
)

// maxConcurrentSyncs is the number of files that are synced concurrently, which lets them share a journal commit.
const maxConcurrentSyncs = 64

// syncAll makes the files and directories in paths durable. One syncfs call is cheaper for many paths, but it also waits for
// the writes of other processes.
func syncAll(paths []string) error {
	if len(paths) > maxConcurrentSyncs && syncFilesystem(paths[0]) == nil {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(maxConcurrentSyncs)
	for _, path := range paths {
		group.Go(func() error { return syncPath(path) })
	}
	return group.Wait()
}

func syncPath(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return atomicfile.SyncDir(path)
	}
	// Windows syncs only files that are open for writing.
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
