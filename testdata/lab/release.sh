#!/usr/bin/env bash
# Builds the node and control-plane binaries of another Kubernetes release, and an etcd, into the user
# cache, adds the lab's other files, and prints the directory last. A new release takes some minutes.
# Usage: release.sh KUBERNETES ETCD, such as release.sh 1.35.12 3.6.18
set -euo pipefail

kubernetes=v$1 etcd=v$2
here=$(cd "$(dirname "$0")" && pwd)
out=${XDG_CACHE_HOME:-$HOME/.cache}/kubekiln/lab/$kubernetes-amd64
mkdir -p "$out"
exec 9>"$out/.lock"
flock 9

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export CGO_ENABLED=0 GOOS=linux GOARCH=amd64

# init_module MODULE@VERSION creates a module with that single requirement.
init_module() {
  rm -f go.mod go.sum
  go mod init lab 2>/dev/null
  go mod edit -require "$1"
}

if [ ! -x "$out/etcd" ]; then
  init_module "go.etcd.io/etcd/server/v3@$etcd"
  go build -mod=mod -trimpath -ldflags '-s -w' -o "$out/etcd" go.etcd.io/etcd/server/v3
fi

packages=()
for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet; do
  [ -x "$out/$name" ] || packages+=("k8s.io/kubernetes/cmd/$name")
done
if [ ${#packages[@]} -gt 0 ]; then
  init_module "k8s.io/kubernetes@$kubernetes"
  # Kubernetes points its staging modules at directories that are missing from its published module.
  for staging in $(awk '/=> \.\/staging/ { print $1 }' "$(go list -m -f '{{.GoMod}}' -mod=mod k8s.io/kubernetes)"); do
    go mod edit -replace "$staging=$staging@v0.${1#1.}"
  done
  IFS=. read -r major minor _ <<<"$1"
  version_package=k8s.io/component-base/version
  go build -mod=mod -trimpath -o "$out/" \
    -ldflags "-s -w -X $version_package.gitVersion=$kubernetes -X $version_package.gitMajor=$major -X $version_package.gitMinor=$minor" "${packages[@]}"
fi

# Hard links, unlike symbolic ones, also work where the directory is mounted in a container.
lab=$("$here/build.sh" | tail -n 1)
ln -f -t "$out" "$lab"/{kubectl,etcdctl,etcdutl,containerd*,ctr,runc,ptp,bridge,loopback,host-local,portmap,*.tar}

echo "$out"
