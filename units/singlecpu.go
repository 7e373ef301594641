package units

import (
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// longLeaseFlags keep a leader's lease through 40 seconds of API latency. A component that loses its lease exits, and its
// restart adds to the load.
var longLeaseFlags = flags{
	"leader-elect-lease-duration": "45s", "leader-elect-renew-deadline": "40s", "leader-elect-retry-period": "5s",
}

// singleCPULeaseFlags also renew half as often. On a slow CPU, the renewals are a large part of the API server's idle load.
var singleCPULeaseFlags = flags{
	"leader-elect-lease-duration": "60s", "leader-elect-renew-deadline": "55s", "leader-elect-retry-period": "10s",
}

// singleCPUAPIServerFlags reduce the API server's fixed load, and keep it ready while etcd is slow.
var singleCPUAPIServerFlags = flags{
	// With the default of 2 seconds, a busy server repeatedly reports that it is not ready.
	"etcd-healthcheck-timeout": "15s", "etcd-readycheck-timeout": "15s",
	// Each of some 60 caches has its own timers, and polls etcd every 100 ms while a read waits for it to catch up.
	// The caches pay off only with more clients than one CPU can serve.
	"watch-cache": "false",
}

// addSingleCPUFlags records flags that the unit gets only on a machine with one CPU, and returns execLine with the
// variable that contains them. If the user has set one of the flags, it adds none, because their values depend on each other.
func (b *machineBuilder) addSingleCPUFlags(unit string, s *iniFile, execLine string, extra flags, args cluster.Args) string {
	for name := range extra {
		if _, overridden := args[name]; overridden {
			return execLine
		}
	}
	if len(extra) == 0 {
		return execLine
	}
	if b.nodeConfig.SingleCPUFlags == nil {
		b.nodeConfig.SingleCPUFlags = map[string]string{}
	}
	b.nodeConfig.SingleCPUFlags[unit] = strings.Join(extra.formatArgs(strings.Clone), " ")
	s.addEntries("Service", "Environment", config.SingleCPUVariable+"=")
	return joinExecLine(execLine, "$"+config.SingleCPUVariable)
}

// buildEtcdSingleCPUFlags returns the flags of an etcd member on a machine with one CPU.
func (b *machineBuilder) buildEtcdSingleCPUFlags() flags {
	f := flags{}
	if len(b.etcdMembers) > 1 {
		// A leader that is slow to send its heartbeats must not cause elections.
		f["election-timeout"] = "5000"
	}
	if b.cluster.ControlPlane.Etcd.Install != cluster.InstallPackage {
		// At 5 seconds, the notifications for some 60 watches are most of the messages between etcd and an idle API server.
		f["watch-progress-notify-interval"] = "1m"
	}
	return f
}
