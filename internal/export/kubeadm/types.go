package kubeadm

// These are the parts of kubeadm's v1beta4 API that a cluster file can set.

const apiVersion = "kubeadm.k8s.io/v1beta4"

type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type initConfiguration struct {
	header
	BootstrapTokens  []bootstrapToken `json:"bootstrapTokens"`
	LocalAPIEndpoint apiEndpoint      `json:"localAPIEndpoint"`
	NodeRegistration registration     `json:"nodeRegistration"`
	Timeouts         timeouts         `json:"timeouts"`
}

type joinConfiguration struct {
	header
	Discovery struct {
		BootstrapToken tokenDiscovery `json:"bootstrapToken"`
	} `json:"discovery"`
	ControlPlane     *joinControlPlane `json:"controlPlane,omitzero"`
	NodeRegistration registration      `json:"nodeRegistration"`
	Timeouts         timeouts          `json:"timeouts"`
}

type joinControlPlane struct {
	LocalAPIEndpoint apiEndpoint `json:"localAPIEndpoint"`
}

type tokenDiscovery struct {
	APIServerEndpoint string   `json:"apiServerEndpoint"`
	Token             string   `json:"token"`
	CACertHashes      []string `json:"caCertHashes"`
}

type bootstrapToken struct {
	Token       string   `json:"token"`
	Description string   `json:"description"`
	TTL         string   `json:"ttl"`
	Groups      []string `json:"groups"`
	Usages      []string `json:"usages"`
}

type apiEndpoint struct {
	AdvertiseAddress string `json:"advertiseAddress"`
	BindPort         int    `json:"bindPort"`
}

type registration struct {
	Name      string `json:"name"`
	CRISocket string `json:"criSocket"`
	// An empty list, unlike an absent one, prevents kubeadm from tainting a control plane.
	Taints           []taint `json:"taints"`
	KubeletExtraArgs []arg   `json:"kubeletExtraArgs,omitempty"`
}

type taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitzero"`
	Effect string `json:"effect"`
}

type arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type timeouts struct {
	ControlPlaneComponentHealthCheck string `json:"controlPlaneComponentHealthCheck"`
	KubernetesAPICall                string `json:"kubernetesAPICall"`
}

type clusterConfiguration struct {
	header
	ClusterName          string     `json:"clusterName"`
	KubernetesVersion    string     `json:"kubernetesVersion"`
	ControlPlaneEndpoint string     `json:"controlPlaneEndpoint"`
	CertificatesDir      string     `json:"certificatesDir"`
	EncryptionAlgorithm  string     `json:"encryptionAlgorithm"`
	ImageRepository      string     `json:"imageRepository,omitzero"`
	Networking           networking `json:"networking"`
	DNS                  image      `json:"dns,omitzero"`
	Proxy                struct {
		Disabled bool `json:"disabled"`
	} `json:"proxy,omitzero"`
	Etcd struct {
		Local    *localEtcd    `json:"local,omitzero"`
		External *externalEtcd `json:"external,omitzero"`
	} `json:"etcd"`
	APIServer         component `json:"apiServer"`
	ControllerManager component `json:"controllerManager"`
	Scheduler         component `json:"scheduler"`
}

type networking struct {
	DNSDomain     string `json:"dnsDomain"`
	PodSubnet     string `json:"podSubnet"`
	ServiceSubnet string `json:"serviceSubnet"`
}

type image struct {
	ImageRepository string `json:"imageRepository"`
	ImageTag        string `json:"imageTag"`
}

type localEtcd struct {
	DataDir   string `json:"dataDir"`
	ExtraArgs []arg  `json:"extraArgs,omitempty"`
}

type externalEtcd struct {
	Endpoints []string `json:"endpoints"`
	CAFile    string   `json:"caFile"`
	CertFile  string   `json:"certFile"`
	KeyFile   string   `json:"keyFile"`
}

type component struct {
	CertSANs     []string `json:"certSANs,omitempty"`
	ExtraArgs    []arg    `json:"extraArgs,omitempty"`
	ExtraVolumes []volume `json:"extraVolumes,omitempty"`
}

type volume struct {
	Name      string `json:"name"`
	HostPath  string `json:"hostPath"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly,omitzero"`
	PathType  string `json:"pathType,omitzero"`
}

type proxyConfiguration struct {
	header
	Mode         string          `json:"mode"`
	FeatureGates map[string]bool `json:"featureGates,omitempty"`
}
