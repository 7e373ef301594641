package units

import (
	"strings"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// addKubeProxy adds kube-proxy. It uses the kubelet's client certificate, so it needs no separate renewal.
func (b *machineBuilder) addKubeProxy() {
	network := b.cluster.Network
	if !network.KubeProxy {
		return
	}
	var allAddressRanges []string
	for _, r := range network.Services {
		if r.Addr().Is4() {
			allAddressRanges = append(allAddressRanges, "0.0.0.0/0")
		} else {
			allAddressRanges = append(allAddressRanges, "::/0")
		}
	}
	f := flags{
		"kubeconfig":   config.KubeletKubeconfig,
		"proxy-mode":   "nftables",
		"cluster-cidr": joinWithCommas(network.Pods),
		// In nftables mode the default excludes the VIP and a cloud machine's public address.
		"nodeport-addresses": strings.Join(allAddressRanges, ","),
	}.withFeatureGates(b.cluster.ControlPlane.FeatureGates)

	// kube-proxy waits only 30 seconds for the kubelet to register the Node.
	s := newGoDaemonService("Kubernetes network proxy", prepareUnit, apiUnit, kubeletUnit)
	b.setHTTP2HealthCheckTimeouts(s)
	s.addEntries("Service", "EnvironmentFile", config.EnvFile)
	s.addEntries("Service",
		"ExecStart", b.formatNodeExecLine(b.requireBinary("kube-proxy"), f, b.settings.KubeProxy.Args,
			map[string]string{"hostname-override": "NODE_NAME"}),
		"CapabilityBoundingSet", "CAP_NET_ADMIN CAP_NET_RAW CAP_SYS_RESOURCE",
		"NoNewPrivileges", "yes",
		"ProtectSystem", "full",
		"ProtectHome", "yes")
	b.addService("kube-proxy.service", s)
}
