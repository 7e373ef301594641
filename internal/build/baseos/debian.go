package baseos

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/cpio"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/cache"
	"github.com/kubekiln/kubekiln/units/firewall"
)

// debianPackages are installed on every node, in addition to Debian's essential ones and the kernel.
var debianPackages = []string{
	"ca-certificates", "dbus-broker", "e2fsprogs", "ignition", "initramfs-tools", "iproute2", "iptables", "kmod",
	"lvm2", "mawk", "netbase", "nftables", "openssh-server", "sudo", "systemd", "systemd-resolved", "systemd-sysv",
	"systemd-timesyncd", "udev", "xz-utils",
}

// listExtraPackages returns the packages that the cluster file adds, or that its firewalls need, sorted.
func listExtraPackages(c *cluster.Cluster) []string {
	packages := slices.Concat(c.Base.Packages, c.Base.Firmware)
	addFirewallPackages := func(m *cluster.Machine) {
		for _, p := range firewall.ListPackages(m) {
			if m.OS == cluster.OSKiln && !slices.Contains(debianPackages, p.Apt) {
				packages = append(packages, p.Apt)
			}
		}
	}
	for _, role := range c.Roles {
		addFirewallPackages(&role)
	}
	for i := range c.Nodes {
		addFirewallPackages(&c.Nodes[i].Machine)
	}
	slices.Sort(packages)
	return slices.Compact(packages)
}

// newDebianLayer returns the layer that contains the root filesystem, the kernel and the initrd.
func newDebianLayer(arch string, c *cluster.Cluster) (layer, error) {
	extra := listExtraPackages(c)
	b, err := newBootstrap("debian", arch, "essential", c.Base.DebianMirror, slices.Concat(debianPackages, []string{"linux-image-" + arch}, extra))
	if err != nil {
		return layer{}, err
	}
	entry, err := cache.GetEntry("debian", struct {
		Root   *bootstrap
		Squash []string
	}{b, squashfsOptions})
	return layer{"Debian", entry, func(ctx context.Context, dir string) (*slot.Manifest, error) {
		if err := b.buildRoot(ctx, dir, "root.tar"); err != nil {
			return nil, err
		}
		if err := createRootImage(ctx, dir, "root.tar"); err != nil {
			return nil, err
		}
		if err := packInitrd(filepath.Join(dir, slot.FileInitrd)); err != nil {
			return nil, err
		}
		components, err := consumePackageList(filepath.Join(dir, "packages"))
		if err != nil {
			return nil, err
		}
		verity, err := appendVerityTree(ctx, dir, slot.FileDebian)
		return &slot.Manifest{Packages: extra, Components: components, Verity: map[string]slot.Verity{slot.FileDebian: verity}}, err
	}}, err
}

// createRootImage replaces a tar archive in dir with Debian's filesystem image.
func createRootImage(ctx context.Context, dir, archive string) error {
	f, err := os.Open(filepath.Join(dir, archive))
	if err != nil {
		return err
	}
	defer f.Close()
	return errors.Join(createSquashfs(ctx, dir, f, slot.FileDebian), os.Remove(f.Name()))
}

// packInitrd replaces the directory at path with a compressed archive of it.
func packInitrd(path string) error {
	var entries []cpio.Entry
	tree := os.DirFS(path)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		var data []byte
		if !entry.IsDir() {
			data, err = fs.ReadFile(tree, name)
		}
		entries = append(entries, cpio.Entry{Name: name, Mode: entry.Type() | 0o755, Content: extent.FromBytes(data)})
		return err
	})
	if err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return cpio.WriteCompressed(path, entries...)
}

// consumePackageList reads and removes a file with a package's name and version on each line.
func consumePackageList(path string) ([]slot.Component, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var components []slot.Component
	for line := range strings.Lines(string(data)) {
		name, version, _ := strings.Cut(strings.TrimSpace(line), " ")
		components = append(components, slot.Component{Kind: slot.KindDebian, Name: name, Version: version})
	}
	return components, os.Remove(path)
}
