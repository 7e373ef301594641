package units

import (
	"encoding/json"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/units/addons"
)

const (
	kubeletUnit     = "kubelet.service"
	nodeRolePrefix  = "node-role.kubernetes.io/"
	kubeletConfig   = kubernetesDir + "/kubelet.yaml"
	cloudConfigPath = kubernetesDir + "/cloud.conf"
)

// kubeletConfiguration is the part of KubeletConfiguration that kubekiln sets.
type kubeletConfiguration struct {
	typeMeta
	Authentication struct {
		Anonymous enabledSetting `json:"anonymous"`
		Webhook   enabledSetting `json:"webhook"`
		X509      struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`
	Authorization struct {
		Mode string `json:"mode"`
	} `json:"authorization"`
	ReadOnlyPort             int                `json:"readOnlyPort"`
	CgroupDriver             string             `json:"cgroupDriver"`
	ContainerRuntimeEndpoint string             `json:"containerRuntimeEndpoint"`
	ClusterDNS               []string           `json:"clusterDNS"`
	ClusterDomain            string             `json:"clusterDomain"`
	ResolvConf               string             `json:"resolvConf"`
	VolumePluginDir          string             `json:"volumePluginDir"`
	FailSwapOn               bool               `json:"failSwapOn"`
	SerializeImagePulls      bool               `json:"serializeImagePulls"`
	PodPidsLimit             int                `json:"podPidsLimit"`
	TLSCipherSuites          []string           `json:"tlsCipherSuites"`
	FeatureGates             map[string]bool    `json:"featureGates,omitempty"`
	RegisterWithTaints       []slotupdate.Taint `json:"registerWithTaints,omitempty"`
	StaticPodPath            string             `json:"staticPodPath,omitempty"`
	RotateCertificates       bool               `json:"rotateCertificates,omitempty"`
	ServerTLSBootstrap       bool               `json:"serverTLSBootstrap,omitempty"`
	TLSCertFile              string             `json:"tlsCertFile,omitempty"`
	TLSPrivateKeyFile        string             `json:"tlsPrivateKeyFile,omitempty"`
}

type enabledSetting struct {
	Enabled bool `json:"enabled"`
}

func (b *machineBuilder) addKubelet() {
	b.addKubeletConfig()
	f := flags{"config": kubeletConfig, "kubeconfig": config.KubeletKubeconfig, "node-labels": formatLabels(b.buildNodeLabels())}
	if b.settings.Kubelet.Args["register-with-taints"] != nil {
		// The flag overrides registerWithTaints, so it has to repeat the generated taints.
		f["register-with-taints"] = formatTaints(b.buildNodeTaints())
	}
	if !b.isControlPlane() {
		f["bootstrap-kubeconfig"] = config.BootstrapKubeconfig
	}
	if provider := b.settings.CloudProvider; provider.Name != "" {
		f["cloud-provider"] = provider.Name
		if provider.Config.Path != "" {
			b.addSecretFile(cloudConfigPath, provider.Config.Data, machine.Owner{})
		}
	}
	identity := map[string]string{"hostname-override": "NODE_NAME", "node-ip": "NODE_IP"}
	if b.settings.Platform.Spec().HasInstanceIdentity {
		identity["provider-id"] = "PROVIDER_ID"
	}

	after := append([]string{prepareUnit}, b.listRuntimeUnits()...)
	switch {
	case !b.isControlPlane():
		after = append(after, apiUnit)
	case !b.runsStaticControlPlane():
		// The kubelet needs no RBAC role, so it can start while the API server is still creating the default roles.
		after = append(after, "kube-apiserver.service")
	}
	s := newGoDaemonService("Kubernetes node agent", after...)
	b.configureProxy(s, cluster.ProxyKubelet)
	b.setHTTP2HealthCheckTimeouts(s)
	s.addEntries("Service",
		"EnvironmentFile", config.EnvFile,
		"ExecStartPre", "chmod -R go= "+b.getKubeletConfigPaths(),
		"ExecStart", b.formatNodeExecLine(b.requireBinary("kubelet"), f, b.settings.Kubelet.Args, identity))
	// formatNodeExecLine has applied the user's arguments to f.
	b.kubeletRegistration.Labels = parseLabels(f["node-labels"])
	if b.getDistribution().needsResourceAccounting {
		s.addEntries("Service", "CPUAccounting", "yes", "MemoryAccounting", "yes")
	}
	b.addService(kubeletUnit, s)
}

// getKubeletConfigPaths lists the paths that the CIS benchmark requires to be inaccessible to other users. They
// contain no secret, and a private mode in the user data would hide them from inspect and diff.
func (b *machineBuilder) getKubeletConfigPaths() string {
	if b.runsStaticControlPlane() {
		return kubeletConfig + " " + staticPodDir
	}
	return kubeletConfig
}

// setHTTP2HealthCheckTimeouts makes a client disconnect from an unresponsive API server after 20 seconds. The default
// of 45 seconds is too close to the timeout after which the node is marked NotReady.
func (b *machineBuilder) setHTTP2HealthCheckTimeouts(s *iniFile) {
	if !b.isControlPlane() {
		s.addEntries("Service", "Environment", "HTTP2_READ_IDLE_TIMEOUT_SECONDS=10 HTTP2_PING_TIMEOUT_SECONDS=10")
	}
}

func (b *machineBuilder) runsStaticControlPlane() bool {
	return b.isControlPlane() && b.cluster.ControlPlane.Packaging == cluster.PackagingStaticPods
}

func (b *machineBuilder) addKubeletConfig() {
	c := kubeletConfiguration{
		typeMeta:                 typeMeta{"kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"},
		CgroupDriver:             b.settings.Runtime.CgroupDriver,
		ContainerRuntimeEndpoint: "unix://" + b.settings.Runtime.Socket,
		ClusterDNS:               []string{addons.GetPodDNSAddress(b.cluster).String()},
		ClusterDomain:            b.cluster.Network.Domain,
		ResolvConf:               config.ResolvConf,
		VolumePluginDir:          "/var/lib/kubelet/volumeplugins",
		PodPidsLimit:             32768,
		TLSCipherSuites:          cipherSuites,
		FeatureGates:             b.cluster.ControlPlane.FeatureGates,
		RegisterWithTaints:       b.buildNodeTaints(),
	}
	c.Authentication.Webhook.Enabled = true
	c.Authentication.X509.ClientCAFile = b.getCACertPath(pki.ClusterCA)
	c.Authorization.Mode = "Webhook"
	if b.isControlPlane() {
		c.TLSCertFile, c.TLSPrivateKeyFile = b.getCertPath(pki.KubeletServer), b.getKeyPath(pki.KubeletServer)
	} else {
		c.RotateCertificates, c.ServerTLSBootstrap = true, true
	}
	// The kubelet logs errors continuously if the static pod directory does not exist.
	if b.runsStaticControlPlane() || b.hasUserFileUnder(staticPodDir) {
		c.StaticPodPath = staticPodDir
	}

	var merged map[string]any
	b.recordError(json.Unmarshal(b.marshalJSON(c), &merged))
	mergeConfig(merged, b.settings.Kubelet.Config)
	if userTaints := b.settings.Kubelet.Config["registerWithTaints"]; userTaints != nil {
		b.kubeletRegistration.Taints = b.mergeTaints(userTaints)
		merged["registerWithTaints"] = b.kubeletRegistration.Taints
	} else if merged["registerWithTaints"] != nil {
		b.kubeletRegistration.Taints = c.RegisterWithTaints
	}
	b.addPublicFile(kubeletConfig, b.marshalYAML(merged))
}

// buildNodeLabels returns the labels that the kubelet registers with. The kubelet may not set role labels, so it
// requests them under config.RoleLabelPrefix.
func (b *machineBuilder) buildNodeLabels() map[string]string {
	labels := map[string]string{config.RoleLabelPrefix + b.role: ""}
	if b.excludesWorkloads() {
		labels["node.kubernetes.io/exclude-from-external-load-balancers"] = ""
	}
	// A cloud controller detects deleted machines more reliably.
	if b.node == nil && b.settings.Platform.Spec().HasInstanceIdentity && b.settings.CloudProvider.Name == "" {
		labels[config.RemoveAfterLabel] = "15m"
	}
	for key, value := range b.settings.Labels {
		if role, ok := strings.CutPrefix(key, nodeRolePrefix); ok {
			key = config.RoleLabelPrefix + role
		}
		labels[key] = value
	}
	return labels
}

func formatLabels(labels map[string]string) string {
	var list []string
	for _, key := range sortedKeys(labels) {
		list = append(list, key+"="+labels[key])
	}
	return strings.Join(list, ",")
}

// parseLabels parses the value of --node-labels.
func parseLabels(list string) map[string]string {
	labels := map[string]string{}
	for label := range strings.SplitSeq(list, ",") {
		if key, value, ok := strings.Cut(label, "="); ok {
			labels[key] = value
		}
	}
	return labels
}

func (b *machineBuilder) excludesWorkloads() bool {
	return b.role == cluster.RoleEtcd || b.isControlPlane() && !b.cluster.ControlPlane.Schedulable
}

func (b *machineBuilder) buildNodeTaints() []slotupdate.Taint {
	var taints []slotupdate.Taint
	roleTaint := slotupdate.Taint{Key: nodeRolePrefix + b.role, Effect: "NoSchedule"}
	needsRoleTaint := b.excludesWorkloads()
	for _, t := range b.settings.Taints {
		taints = append(taints, slotupdate.Taint(t))
		// The API server rejects a Node that has two taints with the same key and effect.
		needsRoleTaint = needsRoleTaint && (t.Key != roleTaint.Key || t.Effect != roleTaint.Effect)
	}
	if needsRoleTaint {
		taints = append(taints, roleTaint)
	}
	return taints
}
