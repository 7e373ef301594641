//go:build lab && linux

package identity

import (
	"os"
	"syscall"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

func TestRunInstallsAndPersistsIdentity(t *testing.T) {
	root := host.Root(t.TempDir())
	var entries []config.Identity
	for name, mac := range map[string]cluster.MAC{"cp1": "52:54:00:00:00:01", "cp2": "52:54:00:00:00:02"} {
		entries = append(entries, config.Identity{
			Name: name, MACs: []cluster.MAC{mac}, Activate: [][]string{{"cp", root.Path("/etc/custom/file"), root.Path("/activated")}},
		})
		file := machine.File{
			Path: config.IdentitiesDir + "/" + name + "/etc/custom/file", Content: []byte(name),
			Mode: 0o640, Owner: machine.Owner{UID: 888, GID: 889},
		}
		testutil.NoError(t, root.Write(file))
	}
	segment := netns.NewSegment(t)
	// The second boot has a new NIC.
	for _, mac := range []string{"52:54:00:00:00:02", "52:54:00:00:00:99"} {
		testutil.NoError(t, segment.AddHost(mac).Do(func() error { return Run(t.Context(), root, entries) }))
		if actual, _ := root.Read("/activated"); actual != "cp2" {
			t.Errorf("got identity %q, expected cp2", actual)
		}
		info, err := os.Stat(root.Path("/etc/custom/file"))
		testutil.NoError(t, err)
		if stat := info.Sys().(*syscall.Stat_t); info.Mode() != 0o640 || stat.Uid != 888 || stat.Gid != 889 {
			t.Errorf("got mode %v and owner %d:%d, expected 0640 and 888:889", info.Mode(), stat.Uid, stat.Gid)
		}
		os.Remove(root.Path("/activated"))
	}
}
