#!/usr/bin/env bash
# Builds the disk image of a kubeadm node. Usage: disk.sh OUTPUT_PATH DEBIAN_ROOT LAB IMAGES
set -euo pipefail
output_path=$1 debian=$2 lab=$3 images=$4
root=$output_path.root
trap 'rm -rf "$root"' EXIT
cp -a "$debian" "$root"

install -D -t "$root/usr/local/bin" "$lab"/{containerd,containerd-shim-runc-v2,ctr,runc,kubelet,kubeadm,kubectl}
install -D -t "$root/opt/cni/bin" "$lab"/{ptp,bridge,host-local,loopback,portmap}

write_file() { install -D -m 644 /dev/stdin "$root$1"; }
write_file /etc/fstab <<<'/dev/vda1 / ext4 defaults 0 0'
write_file /etc/sysctl.d/kubernetes.conf <<<'net.ipv4.ip_forward = 1'
write_file /etc/containerd/config.toml <<'END'
version = 3
[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
SystemdCgroup = true
END
write_file /etc/systemd/system/containerd.service <<'END'
[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Delegate=yes
KillMode=process
Restart=always
[Install]
WantedBy=multi-user.target
END
# The flags are those that kubeadm's packages pass to the kubelet.
write_file /etc/systemd/system/kubelet.service <<'END'
[Unit]
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
END
systemctl --quiet --root "$root" enable containerd kubelet

mount -t tmpfs tmpfs /run
echo "disabled_plugins = ['io.containerd.internal.v1.opt', 'io.containerd.grpc.v1.cri', 'io.containerd.cri.v1.runtime']
version = 3" >/run/containerd.toml
"$lab/containerd" --config /run/containerd.toml --root "$root/var/lib/containerd" --log-level error &
until [ -S /run/containerd/containerd.sock ]; do kill -0 $!; sleep 0.1; done
for archive in "$images"/*.tar "$lab"/{pause,busybox}.tar; do
  "$lab/ctr" -n k8s.io images import --local "$archive"
done
kill $!
wait

mkfs.ext4 -q -L root -E offset=$((1 << 20)),lazy_itable_init=0 -d "$root" "$output_path" 7G
truncate -s 8G "$output_path"
echo 'start=2048, size=7G, bootable' | sfdisk --quiet "$output_path"
printf '%s\n' 'set root=hd0,msdos1' 'linux /vmlinuz root=/dev/vda1 rw console=ttyS0 quiet' 'initrd /initrd.img' boot >/run/grub.cfg
grub-mkimage -O i386-pc -p / -c /run/grub.cfg -o /run/core.img biosdisk part_msdos ext2 linux boot
dd if=/usr/lib/grub/i386-pc/boot.img of="$output_path" bs=440 count=1 conv=notrunc status=none
dd if=/run/core.img of="$output_path" seek=1 conv=notrunc status=none
