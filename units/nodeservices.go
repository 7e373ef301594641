package units

import (
	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/units/firewall"
)

// The units that run kubekiln-node, in boot order.
const (
	helperUnit   = "kubekiln-helper.service"
	identityUnit = "kubekiln-identity.service"
	fetchUnit    = "kubekiln-fetch.service"
	firewallUnit = "kubekiln-firewall.service"
	disksUnit    = "kubekiln-disks.service"
	prepareUnit  = "kubekiln-prepare.service"
	imagesUnit   = "kubekiln-images.service"
	apiUnit      = "kubekiln-api.service"
	agentUnit    = "kubekiln-agent.service"
)

// newOneshotService returns a service that runs once per boot, is retried until it succeeds, and logs to the console.
func newOneshotService(description, command string, after ...string) *iniFile {
	s := newService(description, after...)
	s.addEntries("Service",
		"Type", "oneshot",
		"RemainAfterExit", "yes",
		"Restart", "on-failure",
		"RestartSec", "5",
		"StandardOutput", "journal+console",
		"ExecStart", command)
	return s
}

// newNodeCommandService returns a oneshot service that runs kubekiln-node with arguments.
func newNodeCommandService(description, arguments string, after ...string) *iniFile {
	return newOneshotService(description, config.NodeBinary+" "+arguments, after...)
}

// addFirewall adds the rules of each firewall backend that the machine may use.
func (b *machineBuilder) addFirewall() {
	files, err := firewall.RenderFiles(b.cluster, b.role, b.settings)
	b.recordError(err)
	b.addFiles(files...)
	s := newNodeCommandService("Host firewall", "firewall", fetchUnit)
	s.addEntries("Unit",
		"After", "firewalld.service nftables.service iptables.service ip6tables.service",
		// Debian's nftables.service flushes every table.
		"PartOf", "nftables.service",
		"ReloadPropagatedFrom", "nftables.service")
	s.addEntries("Service", "ExecReload", config.NodeBinary+" firewall")
	for _, p := range firewall.ListPackages(b.settings) {
		b.requirePackage(p)
	}
	if b.settings.Firewall.Type == cluster.FirewallFirewalld {
		s.addEntries("Service", "ExecStartPre", "systemctl start firewalld.service")
	}
	b.addService(firewallUnit, s)
}

// addNodeServices adds the kubekiln-node services that every machine runs, and populates their node config.
func (b *machineBuilder) addNodeServices() {
	b.populateNodeConfig()

	prepare := newNodeCommandService("Prepare this node's name, addresses and certificates", "prepare", fetchUnit)
	// Every component needs config.EnvFile from this unit, so none listens before the firewall is active.
	prepare.addEntries("Unit", "Requires", firewallUnit, "After", firewallUnit)
	if b.isControlPlane() || b.runsEtcd() {
		prepare.addEntries("Service", "ExecStartPre", "systemd-sysusers "+accountsFile)
	}
	if b.isControlPlane() {
		prepare.addEntries("Service", "ExecStartPre", "systemd-tmpfiles --create "+tmpfilesConfigPath)
	}
	if len(b.settings.Disks) > 0 {
		b.addDisks()
		prepare.addEntries("Unit", "Requires", disksUnit, "After", disksUnit)
	}
	b.addService(prepareUnit, prepare)

	// A single unit waits for the API, which avoids each component's backoff of up to 30 seconds.
	waitCommand := "join"
	if b.isControlPlane() {
		waitCommand = "await --kubeconfig " + config.AdminKubeconfig
	}
	b.addService(apiUnit, newNodeCommandService("Wait for the Kubernetes API", waitCommand, prepareUnit))

	agent := newGoDaemonService("kubekiln node agent", prepareUnit)
	agent.addEntries("Service", "StandardOutput", "journal+console", "EnvironmentFile", config.EnvFile)
	if b.isControlPlane() && len(b.nodeConfig.ControlPlane.Remote) > 0 {
		b.configureProxy(agent, cluster.ProxyDownloads)
	}
	agent.addEntries("Service", "OOMScoreAdjust", "-997", "ExecStart", config.NodeBinary+" agent")
	b.addService(agentUnit, agent)
}

func (b *machineBuilder) addDisks() {
	b.nodeConfig.Disks = b.settings.Disks
	b.addService(disksUnit, newNodeCommandService("Set up the data disks", "disks", fetchUnit))
	for _, d := range b.settings.Disks {
		if d.VolumeGroup != "" {
			b.requirePackage(config.Package{Command: "lvm", Apt: "lvm2", DNF: "lvm2"})
			break
		}
	}
}

func (b *machineBuilder) populateNodeConfig() {
	c, nodeConfig := b.cluster, &b.nodeConfig
	nodeConfig.NodeRanges, nodeConfig.PodRanges, nodeConfig.ServiceRanges = c.Network.Nodes, c.Network.Pods, c.Network.Services
	nodeConfig.PodNetwork = c.Network.CNI == cluster.CNIBuiltin
	nodeConfig.WaitFor = toStrings(b.settings.WaitFor)
	if cluster.IsWorkerRole(b.role) {
		nodeConfig.Revision = c.Revision
	}
	if n := b.node; n != nil {
		nodeConfig.Name, nodeConfig.Addresses = n.Name, n.IPs()
		if n.Revision != "" {
			nodeConfig.Revision += "/" + n.Revision
		}
	}
	if c.APIEndpoint().Host == cluster.APIHostName {
		for _, n := range b.controlPlanes {
			nodeConfig.APIServers = append(nodeConfig.APIServers, n.AdvertiseAddress)
		}
	}
}
