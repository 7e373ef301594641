package addons

import (
	"encoding/json"
	"strconv"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/release"
)

// buildCalicoManifest patches the upstream Calico manifest. calico-node creates the IP pools from its environment.
func buildCalicoManifest(c *cluster.Cluster, r *release.Set) config.RemoteManifest {
	settings := c.Network.Calico
	env := map[string]string{
		"FELIX_IPTABLESBACKEND": settings.IptablesBackend,
		"IP":                    "none",
		"CALICO_IPV4POOL_IPIP":  "Never",
		"CALICO_IPV4POOL_VXLAN": "Never",
	}
	ipam := calicoIPAM{Type: "calico-ipam", IPv4: "false", IPv6: "false"}
	for _, podCIDR := range c.Network.Pods {
		pool, address := "CALICO_IPV4POOL_", "IP"
		if podCIDR.Addr().Is6() {
			pool, address, ipam.IPv6 = "CALICO_IPV6POOL_", "IP6", "true"
			env["FELIX_IPV6SUPPORT"], env[pool+"NAT_OUTGOING"] = "true", "true"
		} else {
			ipam.IPv4 = "true"
		}
		env[pool+"CIDR"] = podCIDR.String()
		env[address], env[address+"_AUTODETECTION_METHOD"] = "autodetect", "kubernetes-internal-ip"
		switch {
		case settings.Backend == "vxlan":
			env[pool+"VXLAN"] = settings.Encapsulation
		case settings.Backend == "bird" && podCIDR.Addr().Is4():
			env[pool+"IPIP"] = settings.Encapsulation
		}
	}
	if ipam.IPv4 == "false" {
		// BGP needs a 32-bit router ID, which is otherwise the IPv4 address.
		env["CALICO_ROUTER_ID"] = "hash"
	}
	node := config.Patch{Kind: "DaemonSet", Name: "calico-node", Container: "calico-node", Env: env}
	if settings.Backend != "bird" {
		// The manifest's probes check BIRD, which does not run with this backend.
		node.RemoveProbeArgs = []string{"-bird-live", "-bird-ready", "--bird-live", "--bird-ready"}
	}
	calicoConfig := map[string]string{
		"calico_backend":     settings.Backend,
		"veth_mtu":           strconv.Itoa(settings.MTU),
		"cni_network_config": renderCalicoCNIConfig(ipam, settings.MTU),
	}

	m := newRemoteManifest("20-calico.yaml", "calico", r)
	m.Repository = c.Images.Repository
	m.Patches = []config.Patch{{Kind: "ConfigMap", Name: "calico-config", Merge: mustMarshalJSON(map[string]map[string]string{"data": calicoConfig})}, node}
	return m
}

type calicoIPAM struct {
	Type string `json:"type"`
	IPv4 string `json:"assign_ipv4"`
	IPv6 string `json:"assign_ipv6"`
}

// renderCalicoCNIConfig returns the CNI config template that Calico's installer expands on each node.
func renderCalicoCNIConfig(ipam calicoIPAM, mtu int) string {
	type plugin struct {
		Type         string            `json:"type"`
		Datastore    string            `json:"datastore_type,omitzero"`
		NodeName     string            `json:"nodename,omitzero"`
		MTU          int               `json:"mtu,omitzero"`
		IPAM         calicoIPAM        `json:"ipam,omitzero"`
		Policy       map[string]string `json:"policy,omitzero"`
		Kubernetes   map[string]string `json:"kubernetes,omitzero"`
		Capabilities map[string]bool   `json:"capabilities,omitzero"`
	}
	return string(mustMarshalJSON(struct {
		Name       string   `json:"name"`
		CNIVersion string   `json:"cniVersion"`
		Plugins    []plugin `json:"plugins"`
	}{"k8s-pod-network", "0.3.1", []plugin{
		{
			Type: "calico", Datastore: "kubernetes", NodeName: "__KUBERNETES_NODE_NAME__", MTU: mtu, IPAM: ipam,
			Policy: map[string]string{"type": "k8s"}, Kubernetes: map[string]string{"kubeconfig": "__KUBECONFIG_FILEPATH__"},
		},
		{Type: "portmap", Capabilities: map[string]bool{"portMappings": true}},
	}}))
}

// mustMarshalJSON encodes value, whose type must be serializable. It panics on an error.
func mustMarshalJSON(value any) json.RawMessage {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
