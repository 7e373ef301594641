#!/usr/bin/env bash
# Builds the real Kubernetes, etcd, containerd, CNI and CoreDNS binaries from their Go modules into
# the user cache, adds the container images that tests need, and prints the directory last.
# Usage: build.sh [amd64|arm64]
set -euo pipefail

arch=${1:-amd64}
here=$(cd "$(dirname "$0")" && pwd)

kubernetes=$(go -C "$here/kubernetes" list -m -f '{{.Version}}' k8s.io/kubernetes)
out=${XDG_CACHE_HOME:-$HOME/.cache}/kubekiln/lab/$kubernetes-$arch
mkdir -p "$out"
exec 9>"$out/.lock"
flock 9

# is_stale NAME FILE... succeeds unless NAME was last built from files with the same content.
is_stale() {
  stamp=$out/.$1.stamp
  shift
  sum=$(cat "$@" | sha256sum)
  [ "$(cat "$stamp" 2>/dev/null)" != "$sum" ]
}

# build_tools MODULE_DIRECTORY [LDFLAGS] builds every tool of one module.
build_tools() {
  is_stale "$1" "$here/$1/go.mod" || return 0
  echo "building $1 for $arch" >&2
  CGO_ENABLED=0 GOOS=linux GOARCH=$arch go -C "$here/$1" build -trimpath \
    -tags no_btrfs,no_devmapper,no_zfs,grpcnotrace -ldflags "-s -w ${2:-}" -o "$out/" tool
  case $1 in
  etcd) mv "$out/server" "$out/etcd" ;;
  policy) mv "$out/cmd" "$out/netpol" ;;
  esac
  echo "$sum" >"$stamp"
}

IFS=. read -r major minor _ <<<"${kubernetes#v}"
format_version_flags() { echo "-X $1.gitVersion=$kubernetes -X $1.gitMajor=$major -X $1.gitMinor=$minor"; }
build_tools kubernetes "$(format_version_flags k8s.io/component-base/version) $(format_version_flags k8s.io/client-go/pkg/version)"
build_tools etcd
build_tools containerd
build_tools cni
build_tools coredns
build_tools policy

packages=runc,catatonit,busybox-static
if is_stale debian <(echo "$packages"); then
  echo "unpacking runc, catatonit and busybox from Debian 13" >&2
  root=$(mktemp -d)
  trap 'rm -rf "$root"' EXIT
  mmdebstrap --quiet --variant=extract --architectures="$arch" --include="$packages" \
    --format=tar trixie - | tar -x -C "$root" --wildcards '*bin/runc' '*bin/catatonit' '*bin/busybox'
  find "$root" -type f -exec mv -t "$out" {} +
  echo "$sum" >"$stamp"
fi

if is_stale images "$out"/.{debian,coredns,policy}.stamp "$here"/../../internal/test/{binaries/images,ociarchive}/*.go; then
  go -C "$here/../.." run ./internal/test/binaries/images "$out" "$arch"
  echo "$sum" >"$stamp"
fi

echo "$out"
