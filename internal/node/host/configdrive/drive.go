//go:build linux

// Package configdrive reads the config drives through which a platform passes data to a machine.
package configdrive

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// The labels of a NoCloud seed and of an OpenStack config drive.
const (
	SeedLabel      = "cidata"
	OpenStackLabel = "config-2"
)

// Mount mounts the drive with the given label, in lower or upper case, read-only. If there is no such drive, the error wraps
// fs.ErrNotExist.
func Mount(label string) (dir string, unmount func(), err error) {
	for _, labelVariant := range []string{label, strings.ToUpper(label)} {
		device := filepath.Join("/dev/disk/by-label", labelVariant)
		if _, err := os.Stat(device); err != nil {
			continue
		}
		dir = filepath.Join("/run/kubekiln/drives", label)
		if err := mountDevice(device, dir); err != nil {
			return "", nil, fmt.Errorf("mount %s: %w", device, err)
		}
		return dir, func() {
			if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil {
				console.Printf(console.ConfigDriveUnmountFailed, "unmount %s: %v", device, err)
			}
		}, nil
	}
	return "", nil, fmt.Errorf("find the drive with label %s: %w", label, fs.ErrNotExist)
}

// mountDevice tries the two filesystem types that config drives use. The initrd has no mount binary to detect the type.
func mountDevice(device, dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	const flags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if unix.Mount(device, dir, "iso9660", flags, "") == nil {
		return nil
	}
	return unix.Mount(device, dir, "vfat", flags, "")
}

// Read returns the content of file on the drive with the given label.
func Read(label, file string) ([]byte, error) {
	dir, unmount, err := Mount(label)
	if err != nil {
		return nil, err
	}
	defer unmount()
	return os.ReadFile(filepath.Join(dir, file))
}
