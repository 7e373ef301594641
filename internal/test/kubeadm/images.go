//go:build linux

// Package kubeadm provides kubeadm's prerequisites for tests and benchmarks, built from the lab's binaries: the
// control plane's container images, and a Debian server that has them.
package kubeadm

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
	"github.com/kubekiln/kubekiln/internal/test/ociarchive"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// BuildImages returns a directory with <component>.tar for kube-apiserver, kube-controller-manager,
// kube-scheduler, kube-proxy and etcd, and for CoreDNS, each under the name that kubeadm expects.
func BuildImages(t testing.TB) string {
	t.Helper()
	dir := binaries.Dir(t)
	version := strings.TrimSpace(binaries.Run(t, filepath.Join(dir, "kubeadm"), "version", "-o", "short"))
	references := strings.Fields(binaries.Run(t, filepath.Join(dir, "kubeadm"), "config", "images", "list", "--kubernetes-version", version))
	return debian.GetOrBuild(t, "kubeadm-images", references, func(out string) {
		testutil.NoError(t, os.Mkdir(out, 0o755))
		for _, reference := range references {
			name, _, _ := strings.Cut(filepath.Base(reference), ":")
			image := ociarchive.Image{
				Reference: reference,
				Files:     map[string]string{"/usr/local/bin/" + name: filepath.Join(dir, name)},
				Config:    v1.Config{Env: []string{"PATH=/usr/local/bin:/usr/sbin"}},
			}
			switch name {
			case "pause":
				continue
			case "coredns":
				image.Config.Entrypoint = []string{name}
			case "kube-proxy":
				addFromDebian(t, image, "/usr/sbin/nft")
			}
			testutil.NoError(t, image.Write(filepath.Join(out, name+".tar"), "amd64"))
		}
	})
}

// addFromDebian adds a Debian executable and its shared libraries to image.
func addFromDebian(t testing.TB, image ociarchive.Image, executable string) {
	t.Helper()
	root := debian.Root(t)
	libraries := binaries.Run(t, "chroot", root, "/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", "--list", executable)
	for _, path := range append(regexp.MustCompile(`/\S+`).FindAllString(libraries, -1), executable) {
		image.Files[path] = filepath.Join(root, strings.TrimSpace(binaries.Run(t, "chroot", root, "realpath", path)))
	}
}
