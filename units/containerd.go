package units

import (
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

const (
	containerdUnit   = "containerd.service"
	containerdConfig = "/etc/containerd/config.toml"
)

// containerdFile is config.toml. Version 2 has every CRI setting under one plugin, and version 3 splits them between two plugins.
type containerdFile struct {
	Version int `toml:"version"`
	GRPC    struct {
		Address string `toml:"address"`
	} `toml:"grpc"`
	Plugins struct {
		CRI     *criVersion2 `toml:"io.containerd.grpc.v1.cri,omitempty"`
		Images  *criImages   `toml:"io.containerd.cri.v1.images,omitempty"`
		Runtime *criRuntime  `toml:"io.containerd.cri.v1.runtime,omitempty"`
	} `toml:"plugins"`
}

type criVersion2 struct {
	criRuntime
	SandboxImage string      `toml:"sandbox_image"`
	Registry     criRegistry `toml:"registry"`
}

type criImages struct {
	Pinned   map[string]string `toml:"pinned_images"`
	Registry criRegistry       `toml:"registry"`
}

type criRuntime struct {
	UnprivilegedPorts bool `toml:"enable_unprivileged_ports"`
	Containerd        struct {
		Runtimes map[string]ociRuntime `toml:"runtimes"`
	} `toml:"containerd"`
	CNI struct {
		BinDir  string   `toml:"bin_dir,omitempty"`
		BinDirs []string `toml:"bin_dirs,omitempty"`
		ConfDir string   `toml:"conf_dir"`
		// InternalLoopback avoids executing the loopback plugin at each pod start.
		InternalLoopback bool `toml:"use_internal_loopback,omitempty"`
	} `toml:"cni"`
}

type ociRuntime struct {
	Type    string `toml:"runtime_type"`
	Options struct {
		SystemdCgroup bool
	} `toml:"options"`
}

func (b *machineBuilder) addContainerd() {
	b.addContainerdConfig()
	b.nodeConfig.RuntimeSocket = b.settings.Runtime.Socket
	images := newNodeCommandService("Import the preloaded container images", "import-images", containerdUnit)
	images.addEntries("Unit", "ConditionPathExists", config.ImagesDir)
	b.addService(imagesUnit, images)

	if b.settings.Runtime.Install != cluster.InstallArchive {
		b.configureSystemContainerd()
		return
	}
	for _, name := range []string{"containerd-shim-runc-v2", "ctr", "runc"} {
		b.requireBinary(name)
	}
	s := newDaemonService("containerd container runtime", fetchUnit)
	if len(b.settings.Disks) > 0 {
		s.addEntries("Unit", "Requires", disksUnit, "After", disksUnit)
	}
	b.configureProxy(s, cluster.ProxyRuntime)
	s.addEntries("Service",
		"Type", "notify",
		"Environment", searchPath,
		"ExecStart", b.requireBinary("containerd")+" --config "+containerdConfig,
		// Containers survive a restart of the daemon.
		"Delegate", "yes",
		"KillMode", "process",
		"TasksMax", "infinity",
		"LimitNOFILE", "1048576",
		"OOMScoreAdjust", "-999")
	b.addService(containerdUnit, s)
}

func (b *machineBuilder) configureSystemContainerd() {
	dropIn := &iniFile{}
	if b.settings.OS == cluster.OSFlatcar {
		// Flatcar's unit references a configuration file under /usr.
		dropIn.addEntries("Service", "ExecStart", "", "ExecStart", "/usr/bin/containerd --config "+containerdConfig)
	}
	if b.settings.Runtime.Install == cluster.InstallPackage {
		b.requirePackage(config.Package{Command: "containerd", Apt: "containerd", DNF: "containerd"}, containerdUnit)
	}
	b.configureSystemRuntime(containerdUnit, dropIn)
}

func (b *machineBuilder) addContainerdConfig() {
	runc := ociRuntime{Type: "io.containerd.runc.v2"}
	runc.Options.SystemdCgroup = b.settings.Runtime.CgroupDriver == "systemd"
	runtime := criRuntime{UnprivilegedPorts: true}
	runtime.Containerd.Runtimes = map[string]ociRuntime{"runc": runc}
	runtime.CNI.ConfDir = config.CNIConfDir
	registry, sandbox := b.addContainerdRegistries(), b.release.Image("pause")

	var file containerdFile
	file.GRPC.Address = b.settings.Runtime.Socket
	if b.settings.Runtime.Install == cluster.InstallArchive {
		runtime.CNI.BinDirs, runtime.CNI.InternalLoopback = []string{config.CNIBinDir}, true
		file.Version, file.Plugins.Runtime = 3, &runtime
		file.Plugins.Images = &criImages{Pinned: map[string]string{"sandbox": sandbox}, Registry: registry}
	} else {
		// The OS may provide containerd 1.7 or 2.x, and only config version 2 is supported by both.
		runtime.CNI.BinDir = config.CNIBinDir
		file.Version, file.Plugins.CRI = 2, &criVersion2{runtime, sandbox, registry}
	}
	mode := publicMode
	if slices.ContainsFunc(b.cluster.Registries, hasCredentials) {
		mode = privateMode
	}
	b.addFiles(machine.File{Path: containerdConfig, Mode: mode, Content: b.marshalTOML(file)})
}

func (b *machineBuilder) marshalTOML(value any) []byte {
	data, err := toml.Marshal(value)
	b.recordError(err)
	return data
}
