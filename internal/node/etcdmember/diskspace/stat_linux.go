package diskspace

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Stat describes the filesystem that contains a path.
func Stat(path string) (Stats, error) {
	var file unix.Stat_t
	var filesystem unix.Statfs_t
	if err := errors.Join(unix.Stat(path, &file), unix.Statfs(path, &filesystem)); err != nil {
		return Stats{}, fmt.Errorf("stat the filesystem of %s: %w", path, err)
	}
	return Stats{file.Dev, int64(filesystem.Blocks) * filesystem.Frsize, int64(filesystem.Bavail) * filesystem.Frsize}, nil
}
