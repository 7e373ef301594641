# Runs in the machine's network namespace and in a private mount namespace. It joins the machine's cgroups, assembles its root
# filesystem, provisions that with Ignition, and boots it.
set -eu
for group in $CGROUPS; do echo $$ > "$group/cgroup.procs"; done

root=$DIR/root
mount -t tmpfs tmpfs /run
mkdir -p "$root" /run/upper /run/work
# Only /var persists across boots, as on the kubekiln image.
mount -t overlay overlay -o "lowerdir=$LAYERS,upperdir=/run/upper,workdir=/run/work" "$root"
mount --bind "$DIR/var" "$root/var"

cp "$CONFIG" "$root/run/config.ign"
mount --bind "$root" "$root/mnt"
mount --bind "$DIR/var" "$root/mnt/var"
mount -t proc -o ro proc "$root/proc"
# The caller's PATH may be missing the directory that contains setfiles in the new root.
export PATH=/usr/local/sbin:/usr/sbin:/sbin:$PATH
for stage in fetch-offline files; do
	IGNITION_CONFIG_FILE=/run/config.ign chroot "$root" "$IGNITION" --platform file --root /mnt \
		--stage $stage --log-to-stdout > "$DIR/ignition.log" 2>&1 || { cat "$DIR/ignition.log"; exit 1; }
done
umount -R "$root/mnt" "$root/proc"

# runc needs system calls that systemd-nspawn's seccomp filter blocks.
export SYSTEMD_SECCOMP=0
exec systemd-nspawn --directory "$root" --register=no --keep-unit --quiet --console=read-only \
	--resolv-conf=off --timezone=off --link-journal=no --capability=CAP_NET_ADMIN,CAP_IPC_LOCK \
	"$@" -- sh /usr/lib/lab/init.sh
