package preload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// snapshotsFile stores the path of containerd's snapshot directory.
const snapshotsFile = config.StateDir + "/snapshots"

// globLayers returns the paths that match pattern in each unpacked layer, or the layer directories if pattern is empty.
func globLayers(root host.Root, pattern string) ([]string, error) {
	dir, err := root.Read(snapshotsFile)
	if dir == "" {
		return nil, err
	}
	return filepath.Glob(filepath.Join(dir, "*", "fs", pattern))
}

// linkStubs replaces each stub's layer with a symlink to the image's files. overlayfs follows the symlink.
func linkStubs(root host.Root) error {
	markers, err := globLayers(root, config.StubPrefix+"*")
	for _, marker := range markers {
		files := filepath.Join(root.Path(config.ImageFilesDir), strings.TrimPrefix(filepath.Base(marker), config.StubPrefix))
		// A pulled image may contain a file with the marker's name, but only a stub contains nothing else.
		if entries, _ := os.ReadDir(filepath.Dir(marker)); len(entries) == 1 && pathExists(files) {
			err = errors.Join(err, replaceLayer(filepath.Dir(marker), func(tempPath string) error { return os.Symlink(files, tempPath) }))
		}
	}
	return err
}

// listLinkedLayers lists the layers that are symlinks into an OS image, split by whether the target exists.
func listLinkedLayers(root host.Root) (valid, dangling []string, err error) {
	all, err := globLayers(root, "")
	for _, layer := range all {
		switch _, readlinkErr := os.Readlink(layer); {
		case readlinkErr != nil:
		case pathExists(layer):
			valid = append(valid, layer)
		default:
			dangling = append(dangling, layer)
		}
	}
	return valid, dangling, err
}

// CopyLinkedLayers replaces the layer symlinks with copies, so that pods that use these images can still start from another slot.
func CopyLinkedLayers(ctx context.Context, root host.Root) error {
	linked, _, err := listLinkedLayers(root)
	for _, layer := range linked {
		err = errors.Join(err, replaceLayer(layer, func(tempPath string) error {
			_, err := command.Run(ctx, commandTimeout, []string{"/usr/bin/cp", "--archive", layer + "/.", tempPath})
			return err
		}))
	}
	return err
}

// replaceLayer atomically and durably replaces layer with the file that create writes at tempPath.
func replaceLayer(layer string, create func(tempPath string) error) error {
	tempPath := layer + ".new"
	if err := os.RemoveAll(tempPath); err != nil {
		return err
	}
	defer os.RemoveAll(tempPath)
	if err := create(tempPath); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(layer))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Syncfs(int(dir.Fd())); err != nil {
		return err
	}
	if err := unix.Renameat2(unix.AT_FDCWD, tempPath, unix.AT_FDCWD, layer, unix.RENAME_EXCHANGE); err != nil {
		return fmt.Errorf("replace %s: %w", layer, err)
	}
	return dir.Sync()
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
