//go:build lab

package initrd

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// runOneBoot mounts persistentDirs as a boot does, with the generated files in memory, and runs a shell
// script in the root. It returns the script's output.
func runOneBoot(t *testing.T, r root, generated map[string]string, script string) string {
	t.Helper()
	base, memory := t.TempDir(), t.TempDir()
	testutil.NoError(t, mount("tmpfs", memory, "tmpfs", 0, ""))
	defer func() { testutil.NoError(t, unix.Unmount(memory, 0)) }()
	for _, dir := range persistentDirs {
		testutil.NoError(t, os.Mkdir(base+dir, 0o755))
		testutil.NoError(t, mountOverlay(base+dir, memory+dir, r.path(dir)))
		defer func() {
			for unix.Unmount(r.path(dir), 0) == nil {
				continue // Two overlays are stacked.
			}
		}()
	}
	for path, content := range generated {
		testutil.NoError(t, host.Root(r).WriteText(path, content))
	}
	testutil.NoError(t, r.mountPersistentLayers())
	return binaries.Run(t, "sh", "-ec", `cd "$0"; `+script, string(r))
}

func TestWrittenFilesPersistAndGeneratedFilesAreRebuilt(t *testing.T) {
	r := root(t.TempDir())
	runOneBoot(t, r, map[string]string{
		"/opt/bin/helper": "1", "/opt/bin/deleted": "1", "/opt/cni/bin/ptp": "1", "/opt/removed": "1", "/opt/linked/file": "1",
	}, `mkdir -p opt/local-path-provisioner/pvc opt/collision
		for file in opt/local-path-provisioner/pvc/db opt/bin/added opt/collision/db home/file root/file; do printf pod >$file; done
		printf pod >opt/bin/helper
		rm -r opt/bin/deleted opt/cni opt/linked
		ln -s local-path-provisioner opt/linked
		mkdir -p opt/cni/bin; printf pod >opt/cni/bin/calico`)

	generated := map[string]string{
		"/opt/bin/helper": "2", "/opt/bin/deleted": "2", "/opt/cni/bin/ptp": "2", "/opt/linked/file": "2", "/opt/collision": "2",
	}
	const expected = `home/file:pod
opt/bin/added:pod
opt/bin/deleted:2
opt/bin/helper:2
opt/cni/bin/calico:pod
opt/cni/bin/ptp:2
opt/collision.replaced/db:pod
opt/collision:2
opt/linked/file:2
opt/local-path-provisioner/pvc/db:pod
root/file:pod
`
	for range 2 {
		if actual := runOneBoot(t, r, generated, `grep -r . opt home root | sed 's/replaced-[0-9]*/replaced/' | LC_ALL=C sort`); actual != expected {
			t.Fatalf("the files after a reboot are\n%sexpected\n%s", actual, expected)
		}
	}
	if info, err := os.Stat(filepath.Join(string(r), persistentLayersDir)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("stat of %s returns %v and %v, expected mode 0700", persistentLayersDir, info, err)
	}
}
