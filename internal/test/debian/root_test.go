//go:build lab

package debian

import (
	"os"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

func TestStockVMHasBootFilesAndNoCloudDataSource(t *testing.T) {
	vm := BuildStockVM(t)
	for _, path := range []string{vm.Kernel, vm.Initrd, Root(t) + Ignition} {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
	pin := binaries.Run(t, "debugfs", "-R", "cat /etc/cloud/cloud.cfg.d/99_lab.cfg", vm.Disk)
	if !strings.Contains(pin, "datasource_list: [NoCloud]") {
		t.Errorf("cloud-init on the disk is not pinned to NoCloud:\n%s", pin)
	}
}
