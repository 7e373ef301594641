package initrd

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// system is the two filesystems of a slot, under dm-verity.
type system struct {
	names []string
	// devices maps each archive member to its device path.
	devices map[string]string
}

// openSystem maps the filesystems as devices whose names start with prefix. If trial is set, corruption reboots the machine,
// which rolls it back to the other slot.
func openSystem(archive slot.Archive, prefix string, trial bool) (*system, error) {
	manifest, err := archive.ReadManifest()
	if err != nil {
		return nil, fmt.Errorf("the slot is corrupt: %w", err)
	}
	s := &system{devices: map[string]string{}}
	for _, member := range []string{slot.FileDebian, slot.FileKubernetes} {
		name := prefix + "-" + strings.TrimSuffix(member, ".img")
		if s.devices[member], err = openVerity(name, archive.Get(member), manifest.Verity[member], trial); err != nil {
			return nil, fmt.Errorf("open %s under dm-verity: %w", member, err)
		}
		s.names = append(s.names, name)
	}
	return s, nil
}

func (s *system) close() error {
	var errs []error
	for _, name := range s.names {
		errs = append(errs, closeVerity(name))
	}
	return errors.Join(errs...)
}

// memoryMounts are the filesystems that systemd would otherwise mount, with the same options, by spawning a process for each.
var memoryMounts = []struct{ dir, fsType, options string }{
	{"/run", "tmpfs", "mode=755,size=20%,nr_inodes=800k"},
	{"/run/lock", "tmpfs", "mode=1777,size=5m"},
	{"/tmp", "tmpfs", "mode=1777,size=50%,nr_inodes=1m"},
	{"/dev/hugepages", "hugetlbfs", ""},
	{"/dev/mqueue", "mqueue", ""},
	{"/sys/kernel/debug", "debugfs", ""},
	{"/sys/kernel/tracing", "tracefs", ""},
}

// mountRoot assembles a root filesystem at dir. It has no /var yet, and its writable directories are in memory.
func (s *system) mountRoot(dir string) (root, error) {
	r, softwareDir := root(dir), path.Dir(config.BaseManifest)
	for _, m := range [][2]string{{slot.FileDebian, "/"}, {slot.FileKubernetes, softwareDir}} {
		if err := mount(s.devices[m[0]], r.path(m[1]), "squashfs", unix.MS_RDONLY, ""); err != nil {
			return "", fmt.Errorf("the OS image is corrupted or unreadable: %w", err)
		}
	}
	for _, kernelMount := range []string{"/dev", "/proc", "/sys"} {
		if err := mount(kernelMount, r.path(kernelMount), "", unix.MS_BIND, ""); err != nil {
			return "", err
		}
	}
	for _, m := range memoryMounts {
		if err := mount(m.fsType, r.path(m.dir), m.fsType, unix.MS_NOSUID|unix.MS_NODEV, m.options); err != nil {
			return "", err
		}
	}
	upperDir := r.path("/mnt")
	if err := mount("tmpfs", upperDir, "tmpfs", 0, "mode=755"); err != nil {
		return "", err
	}
	for target, lower := range map[string]string{"/etc": "/etc", "/opt": softwareDir + "/opt", "/home": "/home", "/root": "/root"} {
		if err := mountOverlay(r.path(lower), upperDir+target, r.path(target)); err != nil {
			return "", err
		}
	}
	return r, unix.Unmount(upperDir, unix.MNT_DETACH) // The overlays still reference the tmpfs.
}

// mountOverlay mounts an overlay of lower at target, which stores changes in upper.
func mountOverlay(lower, upper, target string) error {
	info, err := os.Stat(lower)
	if err != nil {
		return err
	}
	work := upper + ".work"
	if err := errors.Join(os.MkdirAll(upper, info.Mode().Perm()), os.MkdirAll(work, 0o700)); err != nil {
		return err
	}
	// The kernel allows an upper layer to be reused with a changed lower one only without these features.
	const features = "index=off,metacopy=off,redirect_dir=off,xino=off"
	return mount("overlay", target, "overlay", unix.MS_NODEV, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,%s", lower, upper, work, features))
}

func mount(device, target, fsType string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(device, target, fsType, flags, options); err != nil {
		return fmt.Errorf("mount %s at %s: %w", device, target, err)
	}
	return nil
}
