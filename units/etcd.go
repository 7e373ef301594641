package units

import (
	"strconv"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/pki"
)

const (
	etcdUnit          = "etcd.service"
	etcdBootstrapUnit = "kubekiln-etcd.service"
	etcdAccessUnit    = "kubekiln-etcd-access.service"
)

// addEtcd adds an etcd member. etcdBootstrapUnit decides at boot whether it bootstraps a cluster, joins one or only restarts.
func (b *machineBuilder) addEtcd() {
	settings, account := b.cluster.ControlPlane.Etcd, b.getEtcdAccount()
	quota, err := settings.ParseQuota()
	b.recordError(err)
	b.nodeConfig.Etcd = &config.Etcd{
		Members: toConfigMembers(b.etcdMembers), DataDir: settings.DataDir, Owner: toFileOwner(account), Quota: quota,
		RestoreFrom: b.addRestoreSource(), RestoreDate: b.parseRestoreDate(),
		SnapshotInterval: settings.Snapshots.Every, SnapshotRetention: settings.Snapshots.Keep, UploadURL: settings.Snapshots.UploadURL,
	}
	bootstrapService := newGoDaemonService("Bootstrap, join or restore etcd", prepareUnit)
	bootstrapService.addEntries("Service",
		"Type", "notify",
		"StandardOutput", "journal+console",
		"EnvironmentFile", config.EnvFile,
		"Environment", searchPath,
		"ExecStart", config.NodeBinary+" etcd")
	b.configureProxy(bootstrapService, cluster.ProxyDownloads)
	b.addService(etcdBootstrapUnit, bootstrapService)

	s := newGoDaemonService("etcd", etcdBootstrapUnit)
	execLine := b.buildEtcdFlags().withOverrides(settings.Args).formatExecLine(b.requireEtcdBinaries())
	execLine = b.addSingleCPUFlags(etcdUnit, s, execLine, b.buildEtcdSingleCPUFlags(), settings.Args)
	s.addEntries("Service",
		"Type", "notify",
		"EnvironmentFile", config.EtcdEnvFile,
		"EnvironmentFile", "-"+config.EtcdQuotaFile,
		"ExecStart", joinExecLine(execLine, "$"+config.EtcdQuotaVariable),
		"ReadWritePaths", quoteValue(settings.DataDir),
		"CPUWeight", serverCPUWeight,
		"IOSchedulingClass", "best-effort",
		"IOSchedulingPriority", "0")
	s.applySandbox(account.Name, "")
	b.addService(etcdUnit, s)
}

// addEtcdAccess lets a control-plane node connect to etcd nodes whose config predates it. The service renews the
// admission continuously, so no unit waits for it.
func (b *machineBuilder) addEtcdAccess() {
	s := newService("Request access to the etcd nodes", prepareUnit)
	s.addEntries("Service", "Restart", "on-failure", "RestartSec", "5", "ExecStart", config.NodeBinary+" etcd-access")
	b.addService(etcdAccessUnit, s)
}

func (b *machineBuilder) requireEtcdBinaries() string {
	if b.cluster.ControlPlane.Etcd.Install == cluster.InstallPackage {
		b.requirePackage(config.Package{Command: "etcd", Apt: "etcd-server", DNF: "etcd"})
		b.requirePackage(config.Package{Command: "etcdctl", Apt: "etcd-client", DNF: "etcd"})
		return "/usr/bin/etcd"
	}
	b.requireBinary("etcdctl")
	b.requireBinary("etcdutl")
	return b.requireBinary("etcd")
}

func (b *machineBuilder) buildEtcdFlags() flags {
	client, peer := formatEtcdURL(b.node, config.EtcdClientPort), formatEtcdURL(b.node, config.EtcdPeerPort)
	f := flags{
		"name":                        b.node.Name,
		"data-dir":                    b.cluster.ControlPlane.Etcd.DataDir,
		"listen-client-urls":          client + ",https://127.0.0.1:" + strconv.Itoa(config.EtcdClientPort),
		"advertise-client-urls":       client,
		"listen-peer-urls":            peer,
		"initial-advertise-peer-urls": peer,
		"listen-metrics-urls":         "http://127.0.0.1:2381",

		"client-cert-auth":      "true",
		"trusted-ca-file":       b.getCACertPath(pki.EtcdCA),
		"cert-file":             b.getCertPath(pki.EtcdServer),
		"key-file":              b.getKeyPath(pki.EtcdServer),
		"peer-client-cert-auth": "true",
		"peer-trusted-ca-file":  b.getCACertPath(pki.EtcdCA),
		"peer-cert-file":        b.getCertPath(pki.EtcdPeer),
		"peer-key-file":         b.getKeyPath(pki.EtcdPeer),
	}
	// A distribution's package may predate these flags.
	if b.cluster.ControlPlane.Etcd.Install != cluster.InstallPackage {
		// With etcd's default limit of one, a failed learner would block every other member from joining.
		f["max-learners"] = "8"
		f["watch-progress-notify-interval"] = "5s"
	}
	return f
}
