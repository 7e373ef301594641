package initrd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// persistentLayersDir has the upper layer of each of persistentDirs.
const persistentLayersDir = config.StateDir + "/overlays"

// persistentDirs are the directories whose changes persist across boots. local-path-provisioner's volumes are in /opt by default.
var persistentDirs = []string{"/opt", "/home", "/root"}

// mountPersistentLayers mounts an overlay on each of persistentDirs. Its lower layer is the content from the base and
// Ignition, and its upper layer is in /var. Generated files stay in memory, so they always match the running slot.
func (r root) mountPersistentLayers() error {
	if err := os.MkdirAll(r.path(persistentLayersDir), 0o700); err != nil {
		return err
	}
	for _, dir := range persistentDirs {
		lower, upper := r.path(dir), r.path(persistentLayersDir+dir)
		if err := removeOverrides(lower, upper); err != nil {
			return fmt.Errorf("restore the generated files of %s: %w", dir, err)
		}
		if err := mountOverlay(lower, upper, lower); err != nil {
			return err
		}
	}
	return nil
}

// removeOverrides removes from an unmounted upper layer whatever would hide an entry of lower: a copy, a
// whiteout, or a directory's opaque attribute.
func removeOverrides(lower, upper string) error {
	return fs.WalkDir(os.DirFS(lower), ".", func(name string, generated fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		path := filepath.Join(upper, name)
		override, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case !override.IsDir():
			return os.Remove(path)
		case !generated.IsDir():
			renamed := fmt.Sprintf("%s.replaced-%d", path, time.Now().Unix())
			console.Printf(console.BootDirectoryRenamed, "renaming a directory to %s, because the config has a file at its path",
				filepath.Base(renamed))
			return os.Rename(path, renamed)
		}
		if err := unix.Removexattr(path, "trusted.overlay.opaque"); !errors.Is(err, unix.ENODATA) {
			return err
		}
		return nil
	})
}
