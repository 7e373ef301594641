package disks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
)

// isMounted compares device numbers, since the caller may be in a pod's mount namespace.
func isMounted(device, dir string) bool {
	var deviceStat, dirStat unix.Stat_t
	return unix.Stat(device, &deviceStat) == nil && unix.Stat(dir, &dirStat) == nil && deviceStat.Rdev == dirStat.Dev
}

func mountDevice(ctx context.Context, device, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil || isMounted(device, dir) {
		return err
	}
	_, err := runCommand(ctx, "mount", "--types", typeExt4, "--options", "noatime", device, dir)
	return err
}

// withFilesystem calls use with a directory at which the assigned disk is mounted.
func withFilesystem(ctx context.Context, root host.Root, a assignment, use func(dir string) error) error {
	if dir := root.Path(a.Mount); isMounted(a.device.Path, dir) {
		return use(dir)
	}
	dir := root.Path(path.Join("/run/kubekiln/disks", path.Base(a.device.Path)))
	if err := mountDevice(ctx, a.device.Path, dir); err != nil {
		return err
	}
	return errors.Join(use(dir), unix.Unmount(dir, 0))
}

// findFile returns the node's path of a non-directory in dir, or "" if there is none. dir contains the node's
// filesystem at mountPoint. The mount points of excluded below it are not searched.
func findFile(dir, mountPoint string, excluded []cluster.Disk) (filePath string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch nodePath := path.Join(mountPoint, name); {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return fmt.Errorf("search %s for files: %w", mountPoint, err)
		case !entry.IsDir():
			filePath = nodePath
			return fs.SkipAll
		case name != "." && hasMountPoint(excluded, nodePath):
			return fs.SkipDir
		}
		return nil
	})
	return filePath, err
}

func hasMountPoint(entries []cluster.Disk, mountPoint string) bool {
	return slices.ContainsFunc(entries, func(entry cluster.Disk) bool { return entry.Mount == mountPoint })
}

// containsPath reports whether target is dir or a descendant of dir.
func containsPath(dir, target string) bool {
	return dir != "" && strings.HasPrefix(target+"/", dir+"/")
}
