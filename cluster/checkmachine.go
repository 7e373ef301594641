package cluster

import (
	"net/netip"
	"slices"
	"strings"
)

// machineLayers identifies the node and role layers of a machine's settings. node is empty for a role.
type machineLayers struct{ node, role string }

// findSourceField returns the path of the field from which a machine's key takes its value.
func (l *loader) findSourceField(layers machineLayers, key string) string {
	for _, layer := range []string{layers.node, "roles." + layers.role} {
		if layer != "" && l.hasField(layer+"."+key) {
			return layer + "." + key
		}
	}
	return "machine." + key
}

// checkMachine checks merged settings, which may originate in different layers.
func (l *loader) checkMachine(m *Machine, layers machineLayers) {
	stockOSHint := "set os to a stock one such as debian, or remove this"
	for _, rule := range []struct {
		isViolated   bool
		key, message string
	}{
		{m.OS == OSKiln && m.Runtime.Name == RuntimeDocker, "runtime.name", "os kiln has only containerd; " + stockOSHint},
		{m.OS == OSKiln && m.Runtime.Name != RuntimeDocker && m.Runtime.Install != InstallArchive,
			"runtime.install", "os kiln includes containerd; " + stockOSHint},
		{m.OS != OSKiln && !m.OS.HasPackages() && m.Runtime.Install == InstallPackage,
			"runtime.install", "Flatcar and Fedora CoreOS install no packages; write none to use the runtime that the OS provides"},
		{m.OS != OSKiln && m.Runtime.Name == RuntimeDocker && m.Runtime.Install == InstallArchive,
			"runtime.install", "Docker is provided by the OS; write package, or none if it is already installed"},
		{m.OS != OSKiln && !m.OS.HasPackages() && m.Firewall.Type == FirewallFirewalld,
			"firewall.type", "Flatcar and Fedora CoreOS have no firewalld; write auto, nftables or iptables"},
		{m.CloudProvider.Name == "" && m.CloudProvider.Config.Path != "",
			"cloudProvider.config", "has no effect without a provider; add name: external"},
		{len(m.KubeProxy.Args) > 0 && !l.cluster.Network.KubeProxy,
			"kubeProxy.args", "has no effect while network.kubeProxy is false; remove one of them"},
		{m.Runtime.Name == RuntimeDocker && slices.ContainsFunc(l.cluster.Registries, hasNonDockerHubMirrors),
			"runtime.name", "Docker has mirrors only for docker.io, and registries lists others; remove those, or use containerd"},
		{strings.TrimSuffix(m.SSHUser, "-etcd") == l.cluster.ControlPlane.User.Name && len(m.SSHKeys) > 0,
			"sshUser", "is an account of controlPlane.user, which must not have sudo; choose another name"},
	} {
		if rule.isViolated && !l.isFull() && !l.isRejected(layers, "os") && !l.isRejected(layers, rule.key) && !l.isRejected(layers, "cloudProvider.name") {
			l.errorf(l.findSourceField(layers, rule.key), "%s", rule.message)
		}
	}
	l.checkMountPoints(m, layers)
	if len(m.Kubelet.Config) > 0 {
		l.checkKubeletConfig(m.Kubelet.Config, layers)
	}
	if !IsWorkerRole(layers.role) {
		l.checkWaitFor(m, layers)
	}
}

func hasNonDockerHubMirrors(r Registry) bool { return len(r.Mirrors) > 0 && r.Host != "docker.io" }

// isRejected reports whether the value of key was rejected in any layer.
func (l *loader) isRejected(layers machineLayers, key string) bool {
	return l.rejectedFields["machine."+key] || l.rejectedFields["roles."+layers.role+"."+key] || l.rejectedFields[layers.node+"."+key]
}

// checkWaitFor rejects the API endpoint in waitFor of a control-plane or etcd node, which would deadlock.
func (l *loader) checkWaitFor(m *Machine, layers machineLayers) {
	c := l.cluster
	for i, target := range m.WaitFor {
		isAPI := target == c.APIEndpoint()
		if target.Port == c.ControlPlane.APIServer.Port && !isAPI {
			ip, _ := netip.ParseAddr(target.Host)
			isAPI = ip.IsLoopback() || ip.IsValid() && ip == c.VIP || target.Host == "localhost" ||
				slices.Contains(c.ControlPlane.APIServer.SANs, target.Host) ||
				slices.ContainsFunc(c.ListNodesByRole(RoleControlPlane), func(n *Node) bool {
					return n.Name == target.Host || slices.Contains(n.IPs(), ip)
				})
		}
		if isAPI && !l.isFull() {
			l.errorf(formatElementPath(l.findSourceField(layers, "waitFor"), i, len(m.WaitFor)),
				"%s is the API, which cannot start while the %s role waits for it; move this under roles.worker", target, layers.role)
		}
	}
}

func (l *loader) checkEtcdMember(n *Node, layers machineLayers) {
	etcd := &l.cluster.ControlPlane.Etcd
	if n.Ephemeral && !l.isFull() {
		l.errorf(l.findSourceField(layers, "ephemeral"), "an etcd member would lose the cluster's data when its power fails; set this only for workers")
	}
	if etcd.Install == InstallPackage && !n.OS.HasPackages() {
		l.errorf(etcdField+"install", "the members have os %s, which installs no packages; write archive", n.OS)
	}
	if n.OS == OSKiln && !isUnderDirectory(etcd.DataDir, "/var") {
		l.errorf(etcdField+"dataDir", "only /var persists on os kiln; choose a directory such as /var/lib/etcd")
	}
}

// getMachine returns the settings of a Machine, or of a Node, which embeds one.
func (m *Machine) getMachine() *Machine { return m }

// checkLayerCollections checks the lists and maps that one layer sets. Inherited entries were validated in the
// layer that set them, which keeps the cost linear in the file size.
func (l *loader) checkLayerCollections(m *Machine, key, field string) {
	switch key {
	case "labels":
		if value, set := m.Labels[RemoveAfterLabel]; set && value != "never" {
			if _, err := parseDuration(value); err != nil {
				l.errorf(joinFieldPath(field, RemoveAfterLabel), "%v, or never", err)
			}
		}
	case "taints":
		taints := uniqueValues[string]{}
		for i, t := range m.Taints {
			if t.Key != "" {
				taints.addUnique(l.problemCollector, t.Key+":"+t.Effect, formatIndexPath(field, i))
			}
		}
	case "disks":
		mounts := uniqueValues[string]{}
		for i, d := range m.Disks {
			mounts.addUnique(l.problemCollector, d.Mount, formatIndexPath(field, i)+".mount")
		}
	case "waitFor":
		for i, target := range m.WaitFor {
			if target.Host != "" && target.Port == 0 {
				l.errorf(formatElementPath(field, i, len(m.WaitFor)), "%s has no port; write host:port", target.Host)
			}
		}
	case "sysctls":
		for name, value := range m.Sysctls {
			switch {
			case value == "":
				l.errorf(joinFieldPath(field, name), "has no value; set one, or use null to remove an inherited one")
			case value == "0" && (name == "net.ipv4.ip_forward" || name == "net.ipv4.conf.all.forwarding"):
				l.errorf(joinFieldPath(field, name), "pods need forwarding; remove this")
			}
		}
	}
}
