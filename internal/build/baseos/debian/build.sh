#!/bin/sh
# Converts a new Debian root into the node's OS, and writes the kernel, the initrd's files and the package list to
# /out. It runs inside that root.
set -eu

release=$(ls /usr/lib/modules)
modules=/usr/lib/modules/$release
initrd=/out/initrd
mkdir -p $initrd

# select_modules LIST prints the module files that a list's patterns match.
select_modules() { grep -v '^#' "/recipe/$1" | grep . | grep -E -f - /tmp/all; }

# add_dependencies prints the module files on stdin and their dependencies.
add_dependencies() {
  awk -F '[: ]+' 'NR == FNR { selected[$1]; next } $1 in selected { for (i = 1; i <= NF; i++) if ($i) print $i }' \
    - modules.dep | sort -u
}

list_modules() { cut -d: -f1 modules.dep | sort >/tmp/all; }

cd "$modules"
list_modules
select_modules modules-excluded | comm -23 /tmp/all - | add_dependencies | comm -23 /tmp/all - | xargs rm
find kernel -type d -empty -delete
# Modules that every boot loads use only the filesystem's zstd compression, which decompresses several times faster than xz.
select_modules modules-hot | xargs ls 2>/dev/null | xargs unxz
depmod "$release"
list_modules

select_modules modules-initrd | add_dependencies >/tmp/initrd
mkdir -p "$initrd$modules"
xargs cp --parents -t "$initrd$modules" modules.order modules.builtin modules.builtin.modinfo </tmp/initrd
ln -s usr/lib $initrd/lib
depmod -b $initrd "$release"
rm $initrd/lib
find "$initrd$modules" -maxdepth 1 -type f ! -name modules.dep ! -name modules.alias ! -name modules.softdep -delete
if [ -d /usr/lib/firmware ]; then
  xargs modinfo -F firmware </tmp/initrd | sort -u | while read -r file; do
    if [ -f "/usr/lib/firmware/$file" ]; then install -D "/usr/lib/firmware/$file" "$initrd/lib/firmware/$file"; fi
  done
fi
# A kubekiln-node from a plain "go install" is dynamically linked to the C library.
for library in /lib*/ld-linux*.so.* /usr/lib/*-linux-gnu/libc.so.6 /usr/lib/*-linux-gnu/libresolv.so.2 \
  /usr/lib/*-linux-gnu/libpthread.so.0 /usr/lib/*-linux-gnu/libdl.so.2; do
  install -D "$library" "$initrd$library"
done
cp "/boot/vmlinuz-$release" /out/kernel

cd /
# The kernel package depends on an initrd generator, which this image does not use.
dpkg --purge --force-depends initramfs-tools initramfs-tools-core initramfs-tools-bin dracut-install klibc-utils libklibc \
  >/dev/null 2>&1
dpkg-query --show --showformat='${Package} ${Version}\n' >/out/packages

cp -rT /recipe/root /
mv /usr/lib/dracut/modules.d/30ignition/ignition /usr/bin/ignition
# Debian's Ignition always relabels for SELinux, which is disabled in this image.
mkdir -p /usr/lib/ignition/bin
ln -s /usr/bin/true /usr/lib/ignition/bin/setfiles

systemctl --quiet enable systemd-networkd.service kubekiln-screen.service
rm -rf /etc/systemd/system/getty.target.wants /etc/systemd/system/ssh*
grep -v '^#' /recipe/units-excluded | grep . | while read -r unit; do
  find /etc/systemd/system /usr/lib/systemd/system -path "*.wants/$unit" -delete
done
# Other units depend on these, which have no function in this image.
systemctl --quiet mask modprobe@drm.service systemd-remount-fs.service systemd-udev-load-credentials.service \
  systemd-networkd-persistent-storage.service
systemctl --quiet set-default multi-user.target
find /usr/share/doc -mindepth 2 ! -type d ! -name copyright -delete
# shellcheck disable=SC2046 # The list contains glob patterns.
rm -rf $(grep -v '^#' /recipe/files-excluded)

mkdir -p /usr/lib/kubekiln /usr/share/factory
cp -a /var /usr/share/factory/var
rm -rf /usr/share/factory/var/lib/apt /usr/share/factory/var/lib/dpkg /usr/share/factory/var/cache/* /usr/share/factory/var/log/*
