package units

import (
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/machine"
)

// distribution contains the settings that differ between operating systems.
type distribution struct {
	// usesNetworkManager is set if NetworkManager, not systemd-networkd, manages the network.
	usesNetworkManager bool
	usesSELinux        bool
	// needsResourceAccounting is set if systemd's CPU and memory accounting is disabled by default.
	needsResourceAccounting bool
	// chronyFile is the path for the time servers if the OS may use chrony. supportsTimesyncd is set if it may use systemd-timesyncd.
	chronyFile        string
	supportsTimesyncd bool
	// sshUnit must be enabled for sshd to run. It is empty where sshd always runs.
	sshUnit string
	// trustDirs contain the targets of the symlinks in /etc/ssl/certs.
	trustDirs []string
	// disableAutoReboot prevents automatic updates from rebooting all nodes concurrently.
	disableAutoReboot func(*machineBuilder)
}

var distributions = map[cluster.OS]distribution{
	cluster.OSKiln:   {supportsTimesyncd: true, sshUnit: "ssh.service", trustDirs: debian.trustDirs},
	cluster.OSDebian: debian,
	cluster.OSUbuntu: debian,
	cluster.OSFlatcar: {
		supportsTimesyncd: true, trustDirs: []string{"/usr/share/ca-certificates"},
		disableAutoReboot: func(b *machineBuilder) {
			b.units["locksmithd.service"] = machine.Unit{Name: "locksmithd.service", Masked: true}
		},
	},
	cluster.OSFedoraCoreOS: {
		usesNetworkManager: true, usesSELinux: true, chronyFile: "/etc/chrony.conf", trustDirs: []string{"/etc/pki"},
		disableAutoReboot: func(b *machineBuilder) {
			b.addTextFile("/etc/zincati/config.d/90-kubekiln.toml", "[updates]", "enabled = false")
		},
	},
	cluster.OSRHEL: {
		usesNetworkManager: true, usesSELinux: true, needsResourceAccounting: true, chronyFile: "/etc/chrony.conf", trustDirs: []string{"/etc/pki"},
	},
}

var debian = distribution{
	supportsTimesyncd: true, chronyFile: "/etc/chrony/sources.d/kubekiln.sources", trustDirs: []string{"/usr/share/ca-certificates"},
	disableAutoReboot: func(b *machineBuilder) {
		b.addTextFile("/etc/apt/apt.conf.d/99kubekiln", `Unattended-Upgrade::Automatic-Reboot "false";`)
	},
}

func (b *machineBuilder) getDistribution() distribution { return distributions[b.settings.OS] }

// addOperatingSystem adds the hostname, time servers, SSH users and update policy.
func (b *machineBuilder) addOperatingSystem() {
	if b.node != nil {
		b.machine.Hostname = b.node.Name
		b.addTextFile("/etc/hostname", b.node.Name)
	}
	if disableAutoReboot := b.getDistribution().disableAutoReboot; disableAutoReboot != nil {
		disableAutoReboot(b)
	}
	if len(b.settings.TimeServers) > 0 {
		b.addTimeServers()
	}
	if len(b.settings.SSHKeys) > 0 {
		user := b.settings.SSHUser
		b.machine.Users = []machine.User{{Name: user, SSHKeys: slices.Compact(slices.Sorted(slices.Values(b.settings.SSHKeys)))}}
		b.addFiles(machine.File{Path: "/etc/sudoers.d/kubekiln", Mode: 0o440, Content: []byte(`"` + user + `" ALL=(ALL) NOPASSWD: ALL` + "\n")})
		if unit := b.getDistribution().sshUnit; unit != "" {
			b.enableUnit(unit)
		}
	}
}

func (b *machineBuilder) addTimeServers() {
	distro, servers := b.getDistribution(), b.settings.TimeServers
	if distro.supportsTimesyncd {
		var f iniFile
		f.addEntries("Time", "NTP", strings.Join(servers, " "))
		b.addPublicFile("/etc/systemd/timesyncd.conf.d/kubekiln.conf", f.serialize())
	}
	if distro.chronyFile != "" {
		var lines []string
		for _, server := range servers {
			lines = append(lines, "server "+server+" iburst")
		}
		if strings.HasSuffix(distro.chronyFile, ".conf") {
			lines = append(lines, "driftfile /var/lib/chrony/drift", "makestep 1.0 3", "rtcsync")
		}
		b.addTextFile(distro.chronyFile, lines...)
	}
	b.addActivationCommand("systemctl", "try-restart", "--no-block", "systemd-timesyncd*", "chrony*.service")
}
