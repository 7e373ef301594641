package units

import (
	"maps"

	"github.com/kubekiln/kubekiln/cluster"
)

// addKernel adds the modules and parameters that the runtime and the pod network need.
func (b *machineBuilder) addKernel() {
	network := b.cluster.Network
	modules := []string{"overlay", "nf_conntrack"}
	sysctls := map[string]string{
		"net.ipv4.ip_forward":              "1",
		"net.ipv4.ip_local_reserved_ports": network.NodePorts.String(),
		"fs.inotify.max_user_instances":    "8192",
		"fs.inotify.max_user_watches":      "524288",
	}
	for _, r := range network.Pods {
		if r.Addr().Is6() {
			sysctls["net.ipv6.conf.all.forwarding"] = "1"
		}
	}
	if network.CNI == cluster.CNIBuiltin {
		modules = append(modules, "vxlan")
	} else {
		// Many networks put pods on a bridge, whose traffic kube-proxy must see.
		modules = append(modules, "br_netfilter")
		sysctls["net.bridge.bridge-nf-call-iptables"] = "1"
		sysctls["net.bridge.bridge-nf-call-ip6tables"] = "1"
	}
	maps.Copy(sysctls, b.settings.Sysctls)

	var lines []string
	for _, key := range sortedKeys(sysctls) {
		lines = append(lines, key+" = "+sysctls[key])
	}
	b.addTextFile("/etc/modules-load.d/kubekiln.conf", append(modules, b.settings.KernelModules...)...)
	// The name sorts after the 99- files with which hardened images disable forwarding.
	b.addTextFile("/etc/sysctl.d/zz-kubekiln.conf", lines...)
	b.addActivationCommand("systemctl", "restart", "systemd-modules-load.service", "systemd-sysctl.service")
}
