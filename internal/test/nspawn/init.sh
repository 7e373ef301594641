# The container's init process. It emulates the interfaces of a dedicated kernel, and starts systemd.
set -eu

mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net

# The kubelet and kube-proxy must be able to write these settings. They are host-wide, so regular files are mounted over them.
mkdir /run/kernel
for path in /proc/sys/vm/overcommit_memory /proc/sys/vm/panic_on_oom /proc/sys/kernel/panic \
	/proc/sys/kernel/panic_on_oops /proc/sys/kernel/keys/root_maxkeys /proc/sys/kernel/keys/root_maxbytes \
	/proc/sys/net/netfilter/nf_conntrack_max /sys/module/nf_conntrack/parameters/hashsize; do
	[ -e "$path" ] || continue
	echo 0 > "/run/kernel/${path##*/}"
	mount --bind "/run/kernel/${path##*/}" "$path"
done
ln -s null /dev/kmsg

# The cgroup namespace confines these mounts to the machine's cgroups.
for path in $(findmnt -rn -t cgroup -o TARGET); do mount -o remount,bind,rw "$path"; done
mount --make-rshared /

systemctl --root / --quiet preset-all --preset-mode=enable-only
exec /sbin/init SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1 systemd.firstboot=off systemd.show_status=error
