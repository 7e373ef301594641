package prepare

import (
	"testing"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestWriteSingleCPUDropIns(t *testing.T) {
	root := host.Root(t.TempDir())
	testutil.NoError(t, writeSingleCPUDropIns(root, map[string]string{"etcd.service": "--a=1 --b=2"}))
	for unit, expected := range map[string]string{
		"etcd":       "[Service]\nTimerSlackNSec=50ms\nEnvironment=\"SINGLE_CPU_FLAGS=--a=1 --b=2\"",
		"kubelet":    "[Service]\nTimerSlackNSec=50ms",
		"containerd": "",
	} {
		if actual, err := root.Read("/run/systemd/system/" + unit + ".service.d/00-single-cpu.conf"); actual != expected || err != nil {
			t.Errorf("%s: got %q (%v), expected %q", unit, actual, err, expected)
		}
	}
}
