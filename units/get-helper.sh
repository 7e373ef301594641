#!/bin/sh
# Installs kubekiln-node from the seed ISO or a URL. Arguments: PATH SHA256 NAME [URL]
dest=$1 sum=$2 name=$3 url=${4:-$HELPER_URL} seed=/run/kubekiln/seed
verify_sum() { echo "$sum  $1" | sha256sum -c --status 2>/dev/null; }
mkdir -p "${dest%/*}" $seed
until verify_sum "$dest"; do
  if mount -o ro LABEL=cidata $seed 2>/dev/null; then
    cp "$seed/artifacts/$name" "$dest.new"
    umount $seed
  fi
  verify_sum "$dest.new" || [ -z "$url" ] || curl -fsSL -m 600 -o "$dest.new" "$url"
  if verify_sum "$dest.new"; then
    chmod 755 "$dest.new" && sync "$dest.new" && mv "$dest.new" "$dest"
  else
    echo "kubekiln: waiting for $name with SHA-256 $sum from the seed ISO${url:+ or its URL} [helper.waiting]"
    sleep 5
  fi
done
