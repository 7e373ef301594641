package prepare

import (
	"fmt"
	"path"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// singleCPUUnits are the Go daemons that start after this step. The container runtime is not among them, because
// containers would inherit its timer slack.
var singleCPUUnits = []string{
	"etcd.service", "kube-apiserver.service", "kube-controller-manager.service", "kube-scheduler.service", "kube-proxy.service",
	"kubelet.service", "kubekiln-agent.service", "kubekiln-api.service", "kubekiln-etcd.service",
}

// writeSingleCPUDropIns adapts the daemons to a machine with one CPU. There, each timer of one daemon interrupts the work of
// another, and a large timer slack merges those context switches. systemd must reload its units afterwards.
func writeSingleCPUDropIns(root host.Root, flags map[string]string) error {
	for _, unit := range singleCPUUnits {
		text := "[Service]\nTimerSlackNSec=50ms\n"
		if flags[unit] != "" {
			text += fmt.Sprintf("Environment=%q\n", config.SingleCPUVariable+"="+flags[unit])
		}
		// The name sorts before the drop-ins of users, which therefore override it.
		if err := root.WriteText(path.Join("/run/systemd/system", unit+".d", "00-single-cpu.conf"), text); err != nil {
			return err
		}
	}
	return nil
}
