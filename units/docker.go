package units

import (
	"strconv"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

const (
	dockerUnit     = "docker.service"
	criDockerdUnit = "cri-dockerd.service"
)

// dockerDaemon is daemon.json. Docker's bridge and iptables rules are disabled, because its rules would drop pod traffic.
type dockerDaemon struct {
	ExecOpts  []string `json:"exec-opts"`
	Bridge    string   `json:"bridge"`
	IPTables  bool     `json:"iptables"`
	IP6Tables bool     `json:"ip6tables"`
	Mirrors   []string `json:"registry-mirrors,omitempty"`
}

// addDocker configures the OS's Docker and adds cri-dockerd as the kubelet's CRI adapter.
func (b *machineBuilder) addDocker() {
	daemonConfig := dockerDaemon{ExecOpts: []string{"native.cgroupdriver=" + b.settings.Runtime.CgroupDriver}, Bridge: "none"}
	credentialsByHost := map[string]registryCredentials{}
	for _, r := range b.cluster.Registries {
		daemonConfig.Mirrors = append(daemonConfig.Mirrors, r.Mirrors...)
		if r.CA.Path != "" {
			b.addPublicFile("/etc/docker/certs.d/"+r.Host+"/ca.crt", r.CA.Data)
		}
		if hasCredentials(r) {
			credentialsByHost[r.Host] = registryCredentials{r.Username, string(r.Password)}
		}
	}
	b.addFileWithURLs("/etc/docker/daemon.json", b.marshalJSON(daemonConfig))
	if b.settings.Runtime.Install != cluster.InstallNone {
		b.requirePackage(config.Package{Command: "dockerd", Apt: "docker.io", DNF: "moby-engine"}, dockerUnit)
	}
	b.configureSystemRuntime(dockerUnit, &iniFile{})

	s := newDaemonService("CRI for Docker", fetchUnit, dockerUnit)
	if len(credentialsByHost) > 0 {
		// The kubelet reads credentials from its root directory. cri-dockerd, which pulls the sandbox image, reads them from
		// its working directory.
		const kubeletDir = "/var/lib/kubelet"
		b.addSecretFile(kubeletDir+"/config.json",
			b.marshalJSON(map[string]map[string]registryCredentials{"auths": credentialsByHost}), machine.Owner{})
		s.addEntries("Service", "WorkingDirectory", kubeletDir)
	}
	s.addEntries("Service", "Type", "notify", "ExecStart", flags{
		"container-runtime-endpoint": "unix://" + b.settings.Runtime.Socket,
		"pod-infra-container-image":  b.release.Image("pause"),
		"network-plugin":             "cni",
		"cni-bin-dir":                config.CNIBinDir,
		"cni-conf-dir":               config.CNIConfDir,
		"ipv6-dual-stack":            strconv.FormatBool(len(b.cluster.Network.Pods) > 1),
	}.formatExecLine(b.requireBinary("cri-dockerd")))
	b.addService(criDockerdUnit, s)
}
