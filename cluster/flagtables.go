package cluster

const (
	noBasicAuth    = "basic authentication was removed from Kubernetes, so use client certificates or controlPlane.apiServer.tokenFile"
	noInsecurePort = "the insecure port was removed from Kubernetes, so use the secure one (controlPlane.apiServer.port), " +
		"whose health endpoints require no authentication"
	noPlainMetrics = "the insecure port was removed from Kubernetes, so use secure-port and bind-address"
	noDockershim   = "the kubelet supports only CRI, so choose runtime.name and runtime.socket"
	noKubeletCNI   = "the runtime sets up pod networks, so choose network.cni"
	noInTreeCloud  = "in-tree cloud providers were removed, so set cloudProvider.name: external and run your cloud's controller manager"
	noKlogFiles    = "logs are written to the journal, or to controlPlane.apiServer.logFile"
)

// RemovedFlagHints contains, per binary, migration hints for flags that some or all supported releases have removed.
var RemovedFlagHints = map[string]map[string]string{
	"kube-apiserver": {
		"insecure-port": noInsecurePort, "insecure-bind-address": noInsecurePort, "port": noInsecurePort, "address": noInsecurePort,
		"basic-auth-file": noBasicAuth, "cloud-provider": noInTreeCloud, "cloud-config": noInTreeCloud,
		"log-file": noKlogFiles, "log-dir": noKlogFiles, "logtostderr": noKlogFiles, "alsologtostderr": noKlogFiles,
		"service-account-api-audiences":           "use api-audiences",
		"experimental-encryption-provider-config": "use encryption-provider-config",
		"kubelet-https":                           "kubelets are always reached over TLS, so remove it",
		"etcd-quorum-read":                        "reads always need a quorum, so remove it",
		"enable-swagger-ui":                       "the API describes itself under /openapi/v3",
	},
	"kube-controller-manager": {
		"port": noPlainMetrics, "address": noPlainMetrics, "logtostderr": noKlogFiles,
		"pod-eviction-timeout":                  "set default-unreachable-toleration-seconds on the API server",
		"experimental-cluster-signing-duration": "use cluster-signing-duration",
	},
	"kube-scheduler": {
		"port": noPlainMetrics, "address": noPlainMetrics, "logtostderr": noKlogFiles,
		"policy-config-file": "specify a KubeSchedulerConfiguration as controlPlane.scheduler.config",
	},
	"kubelet": {
		"pod-infra-container-image": "the runtime chooses the sandbox image, so set images.names.pause",
		"container-runtime":         noDockershim, "docker-endpoint": noDockershim,
		"network-plugin": noKubeletCNI, "cni-conf-dir": noKubeletCNI, "cni-bin-dir": noKubeletCNI,
		"cloud-config": noInTreeCloud, "logtostderr": noKlogFiles,
		"allow-privileged":   "limit privileged pods with Pod Security admission",
		"dynamic-config-dir": "set kubelet.config",
	},
	"etcd": {
		"enable-v2": "Kubernetes uses only the v3 API, so remove it",
	},
}

var removedPluginHints = map[string]string{
	"PodSecurityPolicy":     "use PodSecurity, which is on by default",
	"SecurityContextDeny":   "use PodSecurity, which is on by default",
	"DenyEscalatingExec":    "use PodSecurity, which is on by default",
	"Initializers":          "use MutatingAdmissionWebhook, which is on by default",
	"PersistentVolumeLabel": "your cloud's CSI driver labels volumes",
}

const bootstrapFlagHint = "the members determine this at bootstrap, from the node list; remove it"

// managedFlags are the flags on which other generated files depend, so that changing one alone breaks a node.
var managedFlags = map[string]map[string]string{
	"kube-apiserver": {
		"admission-control":        "conflicts with enable-admission-plugins; use controlPlane.apiServer.admissionPlugins",
		"secure-port":              "the firewall and every kubeconfig must use the same value; set controlPlane.apiServer.port",
		"service-cluster-ip-range": "the certificate and DNS must use the same value; set network.services",
	},
	"kube-controller-manager": {
		"cluster-cidr":             "the firewall and kube-proxy must use the same value; set network.pods",
		"service-cluster-ip-range": "the API server must use the same value; set network.services",
	},
	"kubelet": {
		"hostname-override":          "the node's certificates must use the same value; set the node's name",
		"port":                       "the firewall opens 10250 for the kubelet; remove it",
		"cgroup-driver":              "the runtime must use the same value; set runtime.cgroupDriver",
		"container-runtime-endpoint": "the runtime must use the same value; set runtime.socket",
	},
	"kube-proxy": {
		"hostname-override": "the Node must use the same value; set the node's name",
	},
	"etcd": {
		"data-dir": "bootstrap must use the same directory; set controlPlane.etcd.dataDir",
		"wal-dir":  "bootstrap expects the WAL in the data directory; mount a disk at controlPlane.etcd.dataDir instead",
		"name":     bootstrapFlagHint, "initial-cluster": bootstrapFlagHint, "initial-cluster-state": bootstrapFlagHint, "initial-cluster-token": bootstrapFlagHint,
		"initial-advertise-peer-urls": bootstrapFlagHint, "discovery": bootstrapFlagHint, "discovery-srv": bootstrapFlagHint,
		"discovery-token": bootstrapFlagHint, "discovery-endpoints": bootstrapFlagHint,
		"force-new-cluster":   "this would split the cluster at every start; use controlPlane.etcd.restoreFrom",
		"enable-grpc-gateway": "kubekiln manages members through the gateway; remove it",
		"config-file":         "etcd would ignore every flag; specify its settings here as flags",
	},
}

// requiredFlags may be changed but not removed.
var requiredFlags = map[string][]string{
	"kube-apiserver": {"etcd-servers", "service-account-issuer", "service-account-key-file", "client-ca-file", "tls-cert-file", "tls-private-key-file"},
	"kubelet":        {"kubeconfig", "config"},
	// Without its own CA, etcd would accept a client certificate from any CA that the system trusts.
	"etcd": {"trusted-ca-file", "peer-trusted-ca-file"},
}

// flagChoices lists the allowed values of enumerated flags, for every binary that has them.
var flagChoices = map[string][]string{
	"audit-log-format":         {"json", "legacy"},
	"audit-log-mode":           {"batch", "blocking", "blocking-strict"},
	"audit-webhook-mode":       {"batch", "blocking", "blocking-strict"},
	"auto-compaction-mode":     {"periodic", "revision"},
	"cloud-provider":           {"external", ""},
	"cpu-manager-policy":       {"none", "static"},
	"endpoint-reconciler-type": {"lease", "master-count", "none"},
	"log-level":                {"debug", "info", "warn", "error", "panic", "fatal"},
	"logging-format":           {"text", "json"},
	"proxy-mode":               {"nftables", "iptables", "ipvs"},
	"storage-backend":          {"etcd3"},
	"tls-min-version":          {"VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13", "TLS1.2", "TLS1.3"},
	"topology-manager-policy":  {"none", "best-effort", "restricted", "single-numa-node"},
}
