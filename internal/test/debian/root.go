//go:build linux

// Package debian provides a standard Debian 13 server, as a root filesystem and as a VM disk. Both are
// built on first use, which needs root and mmdebstrap, and are stored in the user cache.
package debian

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

// Ignition is the path of Ignition in the root.
const Ignition = "/usr/lib/dracut/modules.d/30ignition/ignition"

var packages = []string{
	"systemd-sysv", "systemd-resolved", "systemd-timesyncd", "udev", "dbus", "kmod", "procps", "sudo",
	"linux-image-amd64", "initramfs-tools", "zstd", "e2fsprogs", "cloud-init", "cloud-guest-utils", "ignition",
	"nftables", "iptables", "iproute2", "curl", "ca-certificates", "openssh-server",
	"python3-firewall", "python3-dbus", "python3-gi", "python3-nftables", "polkitd",
}

// Each hook is a shell command that gets the root as $1.
var hooks = []string{
	// A small initrd saves seconds on each emulated boot.
	`--setup-hook=mkdir -p "$1/etc/initramfs-tools/conf.d" && echo MODULES=list > "$1/etc/initramfs-tools/conf.d/lab"`,
	`--setup-hook=mkdir -p "$1/usr/share/initramfs-tools/modules.d" && printf '%s\n' virtio_pci virtio_blk ext4 > "$1/usr/share/initramfs-tools/modules.d/lab"`,
	`--customize-hook=printf '%s\n' 'datasource_list: [NoCloud]' 'ssh_genkeytypes: [ed25519]' > "$1/etc/cloud/cloud.cfg.d/99_lab.cfg"`,
	// Debian's Ignition always relabels files, even without SELinux.
	`--customize-hook=mkdir -p "$1/etc/selinux" && printf '%s\n' SELINUX=disabled SELINUXTYPE=default > "$1/etc/selinux/config" && ln -s /usr/bin/true "$1/usr/local/sbin/setfiles"`,
	// Debian's cloud-init conflicts with firewalld, so firewalld is extracted without registering it with dpkg.
	`--customize-hook=cd "$1/tmp" && APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get download firewalld && dpkg-deb -x firewalld_*.deb "$1" && rm firewalld_*.deb`,
	`--customize-hook=cd "$1/usr/share/polkit-1/actions" && ln -sf org.fedoraproject.FirewallD1.server.policy.choice org.fedoraproject.FirewallD1.policy`,
	`--customize-hook=printf 'disable %s\n' firewalld.service nftables.service > "$1/usr/lib/systemd/system-preset/50-lab.preset"`,
	`--customize-hook=systemctl --root "$1" enable systemd-networkd`,
	`--customize-hook=echo '/dev/vda / ext4 defaults 0 0' > "$1/etc/fstab" && : > "$1/etc/machine-id" && echo localhost > "$1/etc/hostname"`,
	`--customize-hook=printf '%s\n' '127.0.0.1 localhost' '::1 localhost' > "$1/etc/hosts"`,
	`--customize-hook=rm -f "$1"/etc/ssh/ssh_host_* && ln -sf ../run/systemd/resolve/stub-resolv.conf "$1/etc/resolv.conf"`,
}

// Root returns the directory of the server's root filesystem. Tests share it, so they must not write to it.
func Root(t testing.TB) string {
	t.Helper()
	args := append([]string{
		"--variant=minbase", "--include=" + strings.Join(packages, ","),
		"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/man/*",
		"--dpkgopt=path-exclude=/usr/share/locale/*", "--dpkgopt=force-unsafe-io",
	}, hooks...)
	return GetOrBuild(t, "root", args, func(path string) {
		binaries.Run(t, "mmdebstrap", append(args, "trixie", path)...)
	})
}

// VM lists the files for a direct kernel boot of the server. Disk is raw and shared: attach it as the
// first virtio disk, through a snapshot or an overlay.
type VM struct{ Disk, Kernel, Initrd, KernelArgs string }

// BuildStockVM returns the server as a VM that looks for a NoCloud seed.
func BuildStockVM(t testing.TB) VM {
	t.Helper()
	root := Root(t)
	args := []string{"-q", "-L", "root", "-E", "lazy_itable_init=0", "-d", root}
	disk := GetOrBuild(t, "disk", args, func(path string) {
		binaries.Run(t, "mkfs.ext4", append(args, path, "8G")...)
	})
	return VM{
		Disk:       disk,
		Kernel:     filepath.Join(root, "vmlinuz"),
		Initrd:     filepath.Join(root, "initrd.img"),
		KernelArgs: "root=/dev/vda rw console=ttyS0 quiet",
	}
}
