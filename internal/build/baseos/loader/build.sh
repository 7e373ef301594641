#!/bin/sh
# Builds GRUB's images in /out, and adds iPXE. It runs in a scratch Debian root, so the tools match GRUB's modules.
# Usage: build.sh amd64|arm64
set -eu

case $1 in
  amd64) efi=x86_64-efi name=BOOTX64.EFI ipxe=snponly.efi ;;
  arm64) efi=arm64-efi name=BOOTAA64.EFI ipxe=ipxe-arm64.efi ;;
esac
modules='normal configfile boot linux part_gpt fat iso9660 tar loopback memdisk loadenv probe regexp test echo'

mkdir -p /out /work/EFI/BOOT
cd /work
tar --format=ustar --owner=0 --group=0 --mtime=@0 -cf memdisk.tar -C /recipe grub.cfg
echo 'normal (memdisk)/grub.cfg' >early.cfg
# shellcheck disable=SC2086 # The module lists are split on purpose.
build_grub_image() {
  grub-mkimage --memdisk=memdisk.tar --prefix=/ --config=early.cfg --format="$1" --output="$2" $modules ${3:-}
}

build_grub_image "$efi" "EFI/BOOT/$name"
grub-editenv grubenv create
grub-editenv grubenv set active=a

# build_esp FILE KIB MKFS_OPTION... stores grubenv as the first file, where the node expects it.
build_esp() {
  file=/out/$1 size=$2
  shift 2
  mkfs.fat --invariant -n KUBEKILN "$@" -C "$file" "$size" >/dev/null
  MTOOLS_SKIP_CHECK=1 mcopy -s -i "$file" grubenv EFI ::
}
build_esp esp-512.img 32768 -F 16 -S 512
build_esp esp-4096.img 32768 -F 16 -S 4096 -s 1
build_esp esp-iso.img 2048 -F 12
cp "/usr/lib/ipxe/$ipxe" /out/ipxe.efi

if [ "$1" = amd64 ]; then
  cp /usr/lib/ipxe/undionly.kpxe /out/ipxe.kpxe
  build_grub_image i386-pc /out/disk-core.img 'biosdisk serial terminal'
  build_grub_image i386-pc-eltorito /out/iso-core.img 'biosdisk serial terminal'
  cp /usr/lib/grub/i386-pc/boot.img /out/disk-mbr.img
  cp /usr/lib/grub/i386-pc/boot_hybrid.img /out/iso-mbr.img
fi
