//go:build linux

package nspawn

import (
	_ "embed"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// Mount points of the lab binaries and the kubekiln commands inside a container.
const (
	labMount      = "/usr/lib/lab/bin"
	commandsMount = "/usr/lib/lab/commands"
)

//go:embed init.sh
var initScript string

// createLayer writes an overlay layer to dir that makes the Debian root filesystem emulate the kubekiln image.
func createLayer(t testing.TB, dir string) {
	t.Helper()
	for path, content := range map[string]string{
		"/usr/lib/lab/init.sh":                         initScript,
		config.BaseManifest:                            "{}\n",
		"/etc/cloud/cloud-init.disabled":               "",
		"/usr/lib/systemd/system-preset/99-lab.preset": "disable *\n",
		// The disk is shared with the host, whose disk usage must not trigger pod eviction or image garbage collection.
		config.BinDir + "/kubelet": "#!/bin/sh\nexec " + labMount + "/kubelet \"$@\" --fail-cgroupv1=false " +
			"'--eviction-hard=memory.available<100Mi' --image-gc-high-threshold=100\n",
		// Root on a sandboxed host may not have the capability to lower an OOM score.
		config.BinDir + "/containerd": "#!/bin/sh\nexec " + labMount + "/containerd \"$@\" --config /usr/lib/lab/containerd.toml\n",
		"/usr/lib/lab/containerd.toml": "version = 3\nimports = ['/etc/containerd/config.toml']\n" +
			"[plugins.'io.containerd.cri.v1.runtime']\nrestrict_oom_score_adj = true\n",
	} {
		mode := os.FileMode(0o644)
		if filepath.Ext(path) == "" {
			mode = 0o755
		}
		testutil.WriteFile(t, filepath.Join(dir, path), content, mode)
	}
	links := map[string]string{config.NodeBinary: commandsMount + "/kubekiln-node"}
	for _, unit := range []string{"ssh.service", "console-getty.service", "timers.target", "e2scrub_reap.service", "ldconfig.service"} {
		links["/etc/systemd/system/"+unit] = os.DevNull
	}
	for binDir, names := range map[string][]string{
		config.BinDir: {"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubectl",
			"etcd", "etcdctl", "etcdutl", "containerd-shim-runc-v2", "ctr", "runc"},
		config.CNIBinDir: {"ptp", "bridge", "loopback", "host-local", "portmap"},
	} {
		for _, name := range names {
			links[binDir+"/"+name] = labMount + "/" + name
		}
	}
	archives, err := filepath.Glob(filepath.Join(binaries.Dir(t), "*.tar"))
	testutil.NoError(t, err)
	for _, archive := range archives {
		links[config.ImagesDir+"/"+filepath.Base(archive)] = labMount + "/" + filepath.Base(archive)
	}
	for path, target := range links {
		testutil.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(path)), 0o755))
		testutil.NoError(t, os.Symlink(target, filepath.Join(dir, path)))
	}
}
