// Package cluster reads the cluster file: its types, their defaults and their validation.
//
// A loaded Cluster is complete. Defaults are applied, each role and node contains its merged machine
// settings, and every file and secret value that it names has been read.
package cluster

import "net/netip"

// FormatVersion is the version of the cluster file format that this package reads.
const FormatVersion = 1

// The roles that every cluster has. Any other role is a worker role.
const (
	RoleControlPlane = "control-plane"
	RoleEtcd         = "etcd"
	RoleWorker       = "worker"
)

// Cluster is one cluster file.
type Cluster struct {
	// Dir is the directory of the cluster file. Paths in the file are relative to it.
	Dir string `yaml:"-"`
	// source provides the line and column of each Problem.
	source *document

	// The version of this file's format.
	Version int `yaml:"version" range:"1 1" default:"1"`
	// The cluster's name, a DNS label.
	Name string `yaml:"name" is:"label" need:"a name such as prod"`
	// The Kubernetes release.
	Kubernetes Version `yaml:"kubernetes" need:"a release such as 1.37.2"`
	// An arbitrary string. Changing it changes the user data of every worker, so that they are replaced.
	Revision string `yaml:"revision"`
	// A load balancer or DNS name in front of the API servers. The port may be omitted if it equals the API server port.
	Endpoint HostPort `yaml:"endpoint"`
	// A virtual IP address that is assigned to one healthy control-plane machine.
	VIP netip.Addr `yaml:"vip"`

	// Address ranges and the pod network.
	Network Network `yaml:"network"`
	// The API server, controller manager, scheduler and etcd.
	ControlPlane ControlPlane `yaml:"controlPlane"`
	// Keys and certificates.
	PKI PKI `yaml:"pki"`
	// The tokens with which unnamed machines join.
	BootstrapToken BootstrapToken `yaml:"bootstrapToken"`
	// The secrets file.
	Secrets Secrets `yaml:"secrets"`
	// The sources of binaries.
	Artifacts Artifacts `yaml:"artifacts"`
	// The base OS of kubekiln's own image.
	Base Base `yaml:"base"`
	// Container images.
	Images Images `yaml:"images"`
	// Mirrors, credentials and CAs of container registries.
	Registries []Registry `yaml:"registries"`
	// Add-ons that are deployed at bootstrap, in addition to CoreDNS.
	Addons Addons `yaml:"addons"`

	// Defaults for every machine. A role and then a node override them key by key.
	Machine Machine `yaml:"machine"`
	// Settings per role, with the keys of machine. Any name but control-plane and etcd is a worker role.
	Roles map[string]Machine `yaml:"roles"`
	// The named machines. Each also accepts every key of machine.
	Nodes []Node `yaml:"nodes" need:"at least one node of role control-plane"`
}

// Node is one named machine.
type Node struct {
	// The node's name: a host name or a fully qualified name.
	Name string `yaml:"name" is:"host name" need:"a host name"`
	// The node's role.
	Role string `yaml:"role" is:"label" default:"worker"`
	// One address per IP family. With a prefix it is set statically; without one DHCP must assign it.
	Addresses []Address `yaml:"address"`
	// The address that the API server advertises. Default: the first address.
	AdvertiseAddress netip.Addr `yaml:"advertiseAddress"`
	// The MAC addresses that identify the machine.
	MACs []MAC `yaml:"mac"`
	// The bond, VLAN and MTU of the network interface.
	Link Link `yaml:"link"`
	// An arbitrary string. Changing it marks this machine for replacement.
	Revision string `yaml:"revision"`

	Machine `yaml:",inline"`
}

// Link describes a bond, a VLAN and the MTU.
type Link struct {
	// The mode of a bond that aggregates the interfaces listed in mac.
	Bond string `yaml:"bond" oneof:"balance-rr active-backup balance-xor broadcast 802.3ad balance-tlb balance-alb"`
	// The VLAN that carries the node's addresses.
	VLAN int `yaml:"vlan" range:"1 4094"`
	// The MTU in bytes.
	MTU int `yaml:"mtu" range:"576 65535"`
}

// Network configures the address ranges and the pod network.
type Network struct {
	// The CIDR ranges of the machines' addresses. Default: the first control plane's subnet.
	Nodes []netip.Prefix `yaml:"nodes"`
	// The pod range of each IP family. Default: 10.244.0.0/16 and fd00:244::/56, for the families in use.
	Pods []netip.Prefix `yaml:"pods"`
	// The Service range of each IP family. The first is the primary family.
	// Default: 10.96.0.0/12 and fd00:96::/108, for the families in use.
	Services []netip.Prefix `yaml:"services"`
	// Default gateways for static addresses. A node uses the one in its subnet, or else the first of the family.
	Gateways []netip.Addr `yaml:"gateway"`
	// The machines' DNS servers.
	Nameservers []netip.Addr `yaml:"nameservers"`
	// The cluster's DNS domain.
	Domain string `yaml:"domain" is:"domain" default:"cluster.local"`
	// The ports that NodePort Services may use.
	NodePorts PortRange `yaml:"nodePorts" default:"30000-32767"`
	// Whether kube-proxy runs.
	KubeProxy bool `yaml:"kubeProxy" default:"true"`
	// The pod network.
	CNI CNI `yaml:"cni" oneof:"builtin calico none" default:"builtin"`
	// Settings for cni: calico.
	Calico Calico `yaml:"calico"`
}

// CNI names a pod network.
type CNI string

// The pod networks.
const (
	CNIBuiltin CNI = "builtin"
	CNICalico  CNI = "calico"
	CNINone    CNI = "none"
)

// Calico configures the Calico pod network.
type Calico struct {
	// The iptables backend that Felix uses: Legacy, NFT or Auto.
	IptablesBackend string `yaml:"iptablesBackend" oneof:"Legacy NFT Auto" default:"Auto"`
	// The pods' MTU. 0 derives it from the host.
	MTU int `yaml:"mtu" range:"0 65535"`
	// The backend that distributes routes: bird, vxlan or none.
	Backend string `yaml:"backend" oneof:"bird vxlan none" default:"vxlan"`
	// When packets are encapsulated: Always, CrossSubnet or Never.
	Encapsulation string `yaml:"encapsulation" oneof:"Always CrossSubnet Never" default:"Always"`
}
