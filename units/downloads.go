package units

import (
	_ "embed"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

//go:embed get-helper.sh
var getHelperScript []byte

const (
	getHelperPath = "/etc/kubekiln/get-helper.sh"
	helperURLFile = "/etc/kubekiln/helper.env"
)

// addNodeBinaryInstaller adds the shell script and the unit that install kubekiln-node on a stock OS.
func (b *machineBuilder) addNodeBinaryInstaller() {
	_, d, err := b.release.ResolveHelper(b.settings.Arch)
	b.recordError(err)
	b.machine.Downloads = append(b.machine.Downloads, d)
	b.addPublicFile(getHelperPath, getHelperScript)
	arguments := []string{config.NodeBinary, d.SHA256, escapeExecArgument(d.Name)}
	isSecretURL := secretURLPattern.MatchString(d.URL)
	if !isSecretURL {
		arguments = append(arguments, escapeExecArgument(d.URL))
	}
	s := newOneshotService("Install kubekiln-node", joinExecLine("/bin/sh "+getHelperPath, arguments...))
	if isSecretURL {
		// Unit files are world-readable.
		b.addSecretFile(helperURLFile, renderEnvironmentFile(map[string]string{"HELPER_URL": d.URL}), machine.Owner{})
		s.addEntries("Service", "EnvironmentFile", helperURLFile)
	}
	s.addEntries("Service", "PrivateMounts", "yes")
	b.addInstallService(helperUnit, s)
}

// addDownloads adds the service that downloads, on a stock OS, every binary that the units run.
func (b *machineBuilder) addDownloads() {
	b.addNodeBinaryInstaller()
	downloads, err := b.release.Downloads(b.settings.Arch, b.binaries...)
	b.recordError(err)
	b.nodeConfig.Downloads = downloads
	b.machine.Downloads = append(b.machine.Downloads, downloads...)

	// With SYSTEMD_OFFLINE=1, package scripts start no service. Starting one that is ordered after this unit would deadlock.
	s := newOneshotService("Download and verify the node's binaries", "env SYSTEMD_OFFLINE=1 "+config.NodeBinary+" fetch", helperUnit)
	if len(b.packagedUnits) > 0 {
		s.addEntries("Service",
			"ExecStartPost", "systemctl daemon-reload",
			"ExecStartPost", joinExecLine("systemctl start --no-block", b.packagedUnits...))
	}
	b.addInstallService(fetchUnit, s)
}

// addInstallService adds a service that installs binaries. It is skipped on the kubekiln image, which includes them.
func (b *machineBuilder) addInstallService(name string, s *iniFile) {
	s.addEntries("Unit", "ConditionPathExists", "!"+config.BaseManifest)
	b.configureProxy(s, cluster.ProxyDownloads)
	if b.getDistribution().usesSELinux {
		// systemd may only execute files with an executable SELinux label, which files under /var/opt do not inherit.
		s.addEntries("Service", "ExecStartPost", "-chcon -R -t bin_t "+config.BinDir+"/")
	}
	b.addService(name, s)
}

// requirePackage makes a stock OS install p if p.Command is missing, and then start units.
func (b *machineBuilder) requirePackage(p config.Package, units ...string) {
	if !slices.Contains(b.nodeConfig.Packages, p) {
		b.nodeConfig.Packages = append(b.nodeConfig.Packages, p)
		b.packagedUnits = append(b.packagedUnits, units...)
	}
}
