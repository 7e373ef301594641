package units

import "github.com/kubekiln/kubekiln/cluster"

// addRuntime adds the container runtime and the CNI plugins that it calls.
func (b *machineBuilder) addRuntime() {
	b.requireBinary("loopback")
	b.requireBinary("portmap")
	if b.cluster.Network.CNI == cluster.CNIBuiltin {
		b.requireBinary("ptp")
		b.requireBinary("host-local")
	}
	if b.settings.Runtime.Name == cluster.RuntimeDocker {
		b.addDocker()
	} else {
		b.addContainerd()
	}
}

// listRuntimeUnits lists the container runtime units that the kubelet starts after.
func (b *machineBuilder) listRuntimeUnits() []string {
	if b.settings.Runtime.Name == cluster.RuntimeDocker {
		return []string{criDockerdUnit}
	}
	return []string{containerdUnit, imagesUnit}
}

// configureSystemRuntime applies the generated settings to a runtime that the OS or a package provides.
func (b *machineBuilder) configureSystemRuntime(unit string, dropIn *iniFile) {
	// The runtime's data directory may be on a data disk.
	dropIn.addEntries("Unit", "After", disksUnit)
	if len(b.settings.Disks) > 0 {
		dropIn.addEntries("Unit", "Requires", disksUnit)
	}
	b.configureProxy(dropIn, cluster.ProxyRuntime)
	b.addDropIn(unit, dropIn)
	b.addActivationCommand("systemctl", "daemon-reload")
	// If the package is not installed yet, a glob pattern matches nothing, whereas a unit name would cause an error.
	b.addActivationCommand("systemctl", "try-restart", "--no-block", unit+"*")
}
