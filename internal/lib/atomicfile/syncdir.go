package atomicfile

import (
	"os"
	"runtime"
)

// SyncDir makes the entries of dir durable. Windows has no fsync for directories.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Sync()
}
