package cache

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/filehash"
)

// minCacheableAge is the minimum age of a file's ctime that guarantees that a later write changes the ctime, despite clock
// granularity.
var minCacheableAge = 2 * time.Second

// HashFile is filehash.SHA256 with a persistent cache, since reading a directory of binaries takes longer than
// writing an image. The key includes the file's ctime, which every write updates and no process can set.
func HashFile(path string) (string, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil || time.Since(time.Unix(stat.Ctim.Unix())) < minCacheableAge {
		return filehash.SHA256(path)
	}
	stat.Atim = syscall.Timespec{}
	if sum, err := getCachedHash(path, stat); err == nil {
		return sum, nil
	}
	// A build must also work without a writable cache directory.
	return filehash.SHA256(path)
}

func getCachedHash(path string, stat syscall.Stat_t) (string, error) {
	entry, err := GetEntry("hash", stat)
	if err != nil {
		return "", err
	}
	err = entry.Ensure(context.Background(), func(dir string) error {
		sum, err := filehash.SHA256(path)
		if err != nil {
			return err
		}
		return os.WriteFile(Entry{dir}.Path("sha256"), []byte(sum), 0o644)
	})
	if err != nil {
		return "", err
	}
	sum, err := os.ReadFile(entry.Path("sha256"))
	return string(sum), err
}
