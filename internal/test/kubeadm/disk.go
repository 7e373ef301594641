//go:build linux

package kubeadm

import (
	_ "embed"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
)

//go:embed disk.sh
var diskScript string

// BuildDisk returns a raw disk that boots through the BIOS into Debian 13 with cloud-init, ready for
// "kubeadm init" or "kubeadm join": containerd runs and has every image. kube-proxy's image has nft
// and no iptables. Tests share the disk, so they must boot a copy or an overlay.
func BuildDisk(t testing.TB) string {
	t.Helper()
	inputs := []string{debian.Root(t), binaries.Dir(t), BuildImages(t)}
	return debian.GetOrBuild(t, "kubeadm-disk", append(inputs, diskScript), func(out string) {
		// The namespaces isolate containerd's mounts and sockets, and terminate it when the script exits.
		binaries.Run(t, "unshare", append([]string{"--mount", "--net", "--pid", "--fork", "--mount-proc", "bash", "-c", diskScript, "disk.sh", out}, inputs...)...)
	})
}
