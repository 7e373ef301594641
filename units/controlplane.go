package units

import (
	"maps"
	"slices"
	"strconv"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/pki"
)

// tmpfilesConfigPath is applied by prepareUnit, after the accounts have been created.
const tmpfilesConfigPath = "/etc/kubekiln/folders.conf"

// serverCPUWeight is the CPU weight of the API server and etcd, against 100 for other units. The API server exits if its
// start-up checks take over a minute, so it needs most of a busy CPU. With a higher weight, the kubelet and the image import starve.
const serverCPUWeight = "300"

// component describes one control-plane component for both packagings: systemd unit and static pod.
type component struct {
	name, description string
	flags             flags
	settings          cluster.Component
	// singleCPUFlags are added to a systemd unit's flags on a machine with one CPU.
	singleCPUFlags flags
	// after lists the units that the component starts after under systemd.
	after []string
	// supportsSdNotify is set if the component notifies systemd when it is listening.
	supportsSdNotify bool
	// needsCAKey is set if the component needs the cluster CA's private key.
	needsCAKey bool
	// writableDirs lists the directories that the component writes to.
	writableDirs []string
	// logFile receives the component's output instead of the journal.
	logFile string

	// healthAddress is the address for probes, which request livenessPath and readinessPath.
	healthAddress               cluster.HostPort
	livenessPath, readinessPath string
	cpuRequest                  string
}

func (b *machineBuilder) addControlPlane() {
	cp := b.cluster.ControlPlane
	var tmpfilesLines []string
	for _, c := range []component{b.buildAPIServer(), b.buildControllerManager(), b.buildScheduler()} {
		c.flags["profiling"] = "false"
		c.flags["v"] = strconv.Itoa(cp.Verbosity)
		c.flags.withFeatureGates(cp.FeatureGates).withOverrides(c.settings.Args)
		tmpfilesLines = append(tmpfilesLines, c.renderTmpfilesLines(cp.User.Name)...)
		if cp.Packaging == cluster.PackagingStaticPods {
			b.addStaticPod(c)
		} else {
			b.addComponentService(c)
		}
	}
	b.addTextFile(tmpfilesConfigPath, tmpfilesLines...)
	b.requireBinary("kubectl")
	b.addBootstrap()
}

// renderTmpfilesLines returns the tmpfiles.d lines that create the component's writable directories and log file.
func (c component) renderTmpfilesLines(account string) []string {
	dirs := slices.Clone(c.writableDirs)
	for _, v := range c.settings.Volumes {
		if !v.ReadOnly {
			dirs = append(dirs, v.HostPath)
		}
	}
	for i, dir := range dirs {
		// The colon prefixes preserve the mode and owner of an existing directory.
		dirs[i] = "d " + quoteValue(dir) + " :0700 :" + account + " :" + account
	}
	if c.logFile != "" {
		dirs = append(dirs, "f "+quoteValue(c.logFile)+" 0600 "+account+" "+account)
	}
	return dirs
}

func (b *machineBuilder) addComponentService(c component) {
	s := newGoDaemonService(c.description, append([]string{prepareUnit}, c.after...)...)
	if c.supportsSdNotify {
		s.addEntries("Service", "Type", "notify")
	}
	if c.name == apiServerName {
		s.addEntries("Service", "CPUWeight", serverCPUWeight)
	}
	execLine := b.addSingleCPUFlags(c.name+".service", s, c.flags.formatExecLine(b.requireBinary(c.name)), c.singleCPUFlags, c.settings.Args)
	s.addEntries("Service", "EnvironmentFile", config.EnvFile, "ExecStart", execLine)
	if c.logFile != "" {
		s.addEntries("Service", "StandardOutput", "append:"+escapeSpecifiers(c.logFile))
	}
	var capabilities string
	if c.healthAddress.Port < 1024 {
		capabilities = "CAP_NET_BIND_SERVICE"
	}
	s.applySandbox(b.cluster.ControlPlane.User.Name, capabilities)
	if !c.needsCAKey {
		s.addEntries("Service", "InaccessiblePaths", quoteValue(b.getKeyPath(string(pki.ClusterCA))))
	}
	for _, dir := range c.writableDirs {
		s.addEntries("Service", "ReadWritePaths", quoteValue(dir))
	}
	for _, v := range c.settings.Volumes {
		setting := "BindPaths"
		if v.ReadOnly {
			setting = "BindReadOnlyPaths"
		}
		s.addEntries("Service", setting, quoteValue(v.HostPath)+":"+quoteValue(v.MountPath))
	}
	b.addService(c.name+".service", s)
}

// newClientComponent returns the common settings of a component that is a client of the local API server and serves
// only health and metrics endpoints, on loopback.
func (b *machineBuilder) newClientComponent(name, leaf string, port int) component {
	kubeconfig := kubernetesDir + "/" + leaf + ".conf"
	b.addLeafKubeconfig(kubeconfig, leaf)
	c := component{
		name: name,
		flags: flags{
			"kubeconfig":                kubeconfig,
			"authentication-kubeconfig": kubeconfig,
			"authorization-kubeconfig":  kubeconfig,
			"bind-address":              "127.0.0.1",
			"tls-cert-file":             b.getCertPath(leaf),
			"tls-private-key-file":      b.getKeyPath(leaf),
		},
		after:         []string{apiUnit},
		healthAddress: cluster.HostPort{Host: "127.0.0.1", Port: port},
		livenessPath:  "/healthz", readinessPath: "/healthz",
		singleCPUFlags: singleCPULeaseFlags,
	}
	if len(b.controlPlanes) == 1 {
		// There is no standby replica, so temporary latency should not cause a lost lease and a restart.
		maps.Copy(c.flags, longLeaseFlags)
	}
	return c
}

// addBootstrap adds the manifests that the agent applies, and the settings that it needs to approve kubelet CSRs.
func (b *machineBuilder) addBootstrap() {
	bootstrap, err := b.renderBootstrap()
	b.recordError(err)
	b.addFiles(bootstrap.Files...)
	agentConfig := &config.ControlPlane{Generation: b.secrets.Generation(), Remote: bootstrap.Remote, VIP: b.cluster.VIP}
	agentConfig.Members = toConfigMembers(b.controlPlanes)
	if !b.runsEtcd() {
		agentConfig.Members = append(agentConfig.Members, toConfigMembers(b.etcdMembers)...)
	}
	agentConfig.Reserved, agentConfig.CloudController = pki.APINames(b.cluster), b.settings.CloudProvider.Name != ""
	b.nodeConfig.ControlPlane = agentConfig
}

func toConfigMembers(nodes []*cluster.Node) []config.Member {
	list := make([]config.Member, len(nodes))
	for i, n := range nodes {
		list[i] = config.Member{Name: n.Name, Role: n.Role, Addresses: n.IPs()}
	}
	return list
}
