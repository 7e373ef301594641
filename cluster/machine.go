package cluster

import (
	"io/fs"
	"net/netip"
)

// Machine contains the settings that the cluster, a role or a node may set.
type Machine struct {
	// The operating system.
	OS OS `yaml:"os" oneof:"kiln flatcar fedora-coreos debian ubuntu rhel" default:"kiln"`
	// The platform that the machine runs on. It determines the size limit and encoding of user data.
	Platform Platform `yaml:"platform" default:"metal"`
	// The CPU architecture: amd64 or arm64.
	Arch string `yaml:"arch" oneof:"amd64 arm64" default:"amd64"`
	// The URL at which you host the full config. User data is then a pointer to it, pinned by hash.
	ConfigURL string `yaml:"configURL" is:"storage URL"`
	// The disk that an ISO or network boot installs to.
	Install Install `yaml:"install"`
	// Data disks. Each is formatted only if blank.
	Disks []Disk `yaml:"disks"`
	// Whether an ISO or network boot runs from memory. Rejected on etcd members.
	Ephemeral bool `yaml:"ephemeral"`

	// The container runtime.
	Runtime Runtime `yaml:"runtime"`
	// Settings for the kubelet.
	Kubelet Kubelet `yaml:"kubelet"`
	// Settings for kube-proxy.
	KubeProxy KubeProxy `yaml:"kubeProxy"`
	// Delegates node initialization to a cloud controller manager.
	CloudProvider CloudProvider `yaml:"cloudProvider"`
	// HTTP proxies.
	Proxy Proxy `yaml:"proxy"`
	// The host firewall.
	Firewall Firewall `yaml:"firewall"`

	// Labels of the Node.
	Labels map[string]string `yaml:"labels" keys:"label key" is:"label value"`
	// Taints of the Node, each key[=value]:Effect.
	Taints []Taint `yaml:"taints"`
	// The account that sshKeys log in to. It has sudo.
	SSHUser string `yaml:"sshUser" is:"account" default:"core"`
	// Public SSH keys. Any key also starts sshd and opens port 22.
	SSHKeys []string `yaml:"sshKeys" is:"SSH key"`
	// NTP servers.
	TimeServers []string `yaml:"timeServers" is:"host"`
	// Additional kernel parameters.
	Sysctls map[string]string `yaml:"sysctls" keys:"sysctl"`
	// Additional kernel modules to load.
	KernelModules []string `yaml:"kernelModules" is:"module"`
	// Addresses, each host:port, that must accept connections before bootstrap continues.
	WaitFor []HostPort `yaml:"waitFor"`
	// Additional files.
	Files []MachineFile `yaml:"files"`
	// Additional systemd units.
	Units []Unit `yaml:"units"`
}

// OS is an operating system.
type OS string

// The operating systems. OSKiln is kubekiln's own image.
const (
	OSKiln         OS = "kiln"
	OSFlatcar      OS = "flatcar"
	OSFedoraCoreOS OS = "fedora-coreos"
	OSDebian       OS = "debian"
	OSUbuntu       OS = "ubuntu"
	OSRHEL         OS = "rhel"
)

// InstallMethod is how a binary is installed on a stock OS.
type InstallMethod string

// The install methods.
const (
	InstallArchive InstallMethod = "archive"
	InstallPackage InstallMethod = "package"
	InstallNone    InstallMethod = "none"
)

// Install selects the system disk.
type Install struct {
	// A device path, or a match on serial, model or size. Default: the machine's only disk.
	Disk DiskMatch `yaml:"disk" json:"disk,omitzero"`
	// Whether a disk that contains other data, or another cluster's node, may be overwritten.
	Wipe bool `yaml:"wipe" json:"wipe,omitzero"`
}

// DiskMatch selects a disk. Every field that is set must match.
type DiskMatch struct {
	// The device path.
	Path string `yaml:"path" json:"path,omitzero" is:"device"`
	// The serial number.
	Serial string `yaml:"serial" json:"serial,omitzero"`
	// The model; * matches any string.
	Model string `yaml:"model" json:"model,omitzero"`
	// The size, such as 480GB, ">=1TB" or "<100GiB".
	Size SizeMatch `yaml:"size" json:"size,omitzero"`
}

// Disk is a data disk.
type Disk struct {
	// The criteria that select the disk.
	Match DiskMatch `yaml:"match" json:"match" need:"a path, serial, model or size"`
	// Where its ext4 filesystem is mounted, under /var.
	Mount string `yaml:"mount" json:"mount,omitzero" is:"path"`
	// The LVM volume group that it joins, instead of being mounted.
	VolumeGroup string `yaml:"volumeGroup" json:"volumeGroup,omitzero" is:"volume group"`
}

// Runtime configures the container runtime.
type Runtime struct {
	// The runtime: containerd, or docker through cri-dockerd.
	Name string `yaml:"name" oneof:"containerd docker" default:"containerd"`
	// How it is installed on a stock OS: archive, package, or none when it is already installed and running.
	// Default: archive; package for docker; none on Flatcar, and for docker on Fedora CoreOS.
	Install InstallMethod `yaml:"install" oneof:"archive package none"`
	// The path of its CRI socket. Default: /run/containerd/containerd.sock, or /run/cri-dockerd.sock.
	Socket string `yaml:"socket" is:"socket"`
	// The cgroup driver of both the runtime and the kubelet: systemd or cgroupfs.
	CgroupDriver string `yaml:"cgroupDriver" oneof:"systemd cgroupfs" default:"systemd"`
}

// The container runtimes.
const (
	RuntimeContainerd = "containerd"
	RuntimeDocker     = "docker"
)

// Kubelet configures the kubelet.
type Kubelet struct {
	// Flags that override generated ones. A list is joined with commas; null removes a flag.
	Args Args `yaml:"args"`
	// KubeletConfiguration fields that override generated ones.
	Config map[string]any `yaml:"config"`
}

// KubeProxy configures kube-proxy.
type KubeProxy struct {
	// Flags that override generated ones. A list is joined with commas; null removes a flag.
	Args Args `yaml:"args"`
}

// CloudProvider delegates node initialization to a cloud controller manager.
type CloudProvider struct {
	// external, the only provider that Kubernetes still supports.
	Name string `yaml:"name" is:"cloud provider"`
	// The controller's configuration, written to /etc/kubernetes/cloud.conf.
	Config File `yaml:"config"`
}

// Proxy configures HTTP proxies.
type Proxy struct {
	// The proxy for http URLs.
	HTTP Secret `yaml:"http" is:"proxy URL"`
	// The proxy for https URLs.
	HTTPS Secret `yaml:"https" is:"proxy URL"`
	// Additional hosts, domains and ranges that bypass it. Cluster-internal addresses always bypass it.
	NoProxy []string `yaml:"noProxy" is:"word"`
	// The components that use it: runtime, kubelet, downloads. Default: all three.
	For []string `yaml:"for" oneof:"runtime kubelet downloads" default:"runtime kubelet downloads"`
}

// The components that can use a proxy.
const (
	ProxyRuntime   = "runtime"
	ProxyKubelet   = "kubelet"
	ProxyDownloads = "downloads"
)

// Firewall configures the host firewall.
type Firewall struct {
	// The backend.
	Type FirewallType `yaml:"type" oneof:"auto nftables iptables firewalld none" default:"auto"`
	// The firewalld zone that contains the rules, handles all traffic and becomes the default.
	Zone string `yaml:"zone" is:"zone" default:"public"`
	// Whether pods may reach the cloud's metadata service.
	PodMetadata bool `yaml:"podMetadata"`
	// Additional inbound allow rules.
	Allow []Allow `yaml:"allow"`
}

// FirewallType is a firewall backend.
type FirewallType string

// The firewall backends.
const (
	FirewallAuto      FirewallType = "auto"
	FirewallNftables  FirewallType = "nftables"
	FirewallIptables  FirewallType = "iptables"
	FirewallFirewalld FirewallType = "firewalld"
	FirewallNone      FirewallType = "none"
)

// Allow is one inbound firewall rule.
type Allow struct {
	// The port or range, and the protocol, such as 9100/tcp or 8000-8100/udp.
	Port Ports `yaml:"port" need:"a port such as 9100/tcp"`
	// The addresses or ranges that may connect, at least one. Default: any address.
	From []netip.Prefix `yaml:"from" nonempty:"list the addresses that may connect, remove the entry to admit nobody, or remove from to admit anyone"`
}

// MachineFile is a file that the user adds to a machine.
type MachineFile struct {
	// Its path, under /etc, /var or /opt.
	Path string `yaml:"path" is:"writable path" need:"a path on the machine"`
	// Its content.
	Content string `yaml:"content" is:"text"`
	// A local file that provides its content.
	Source File `yaml:"source" is:"bytes"`
	// Its permissions, in octal. Default: 0600 if source is not world-readable, else those of the generated file that it replaces, or else 0644.
	Mode *fs.FileMode `yaml:"mode"`
}

// Unit is a systemd unit that the user adds to a machine.
type Unit struct {
	// Its name, with its suffix.
	Name string `yaml:"name" is:"unit" need:"a name such as hello.service"`
	// Its content. Omit it to enable a unit that the OS provides.
	Content string `yaml:"content" is:"text"`
	// Whether it starts at every boot. Default: true, unless its content has no [Install] section.
	Enabled bool `yaml:"enabled"`
}
