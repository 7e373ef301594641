package cluster

// Artifacts configures the sources of binaries.
type Artifacts struct {
	// A local directory of binaries and image archives, which are used instead of downloads.
	Directory string `yaml:"directory"`
	// The URL from which nodes download binaries.
	Mirror string `yaml:"mirror" is:"URL"`
}

// Base customises the base OS of kubekiln's own image.
type Base struct {
	// Additional Debian packages.
	Packages []string `yaml:"packages" is:"package"`
	// Debian firmware packages.
	Firmware []string `yaml:"firmware" is:"package"`
	// Additional kernel arguments.
	KernelArgs []string `yaml:"kernelArgs" is:"kernel argument"`
	// The Debian mirror.
	DebianMirror string `yaml:"debianMirror" is:"URL"`
}

// Images configures container images.
type Images struct {
	// The registry and path that replace the default of every image.
	Repository string `yaml:"repository" is:"repository"`
	// Image names by component. A name without a registry is prefixed with repository.
	Names map[string]string `yaml:"names" keys:"image component" is:"image"`
	// References, or image archives whose names end in .tar, to embed in the image.
	Preload []string `yaml:"preload"`
}

// Registry configures access to one container registry.
type Registry struct {
	// The registry's host, with its port if it has one.
	Host string `yaml:"host" is:"registry" need:"the host of the registry"`
	// URLs to try before the registry itself.
	Mirrors []string `yaml:"mirrors" is:"URL"`
	// The user name for registry authentication.
	Username string `yaml:"username"`
	// The password for registry authentication.
	Password Secret `yaml:"password"`
	// The CA of the registry and its mirrors.
	CA File `yaml:"ca"`
}

// Addons lists the add-ons that are deployed at bootstrap, in addition to CoreDNS.
type Addons struct {
	// Whether a DNS cache runs on every node.
	NodeLocalDNS bool `yaml:"nodeLocalDNS"`
	// Whether CoreDNS scales with the cluster.
	DNSAutoscaler bool `yaml:"dnsAutoscaler"`
	// An ingress controller.
	Ingress *Ingress `yaml:"ingress"`
	// Files, directories or URLs to apply at bootstrap.
	Manifests []Manifest `yaml:"manifests"`
}

// Ingress configures the ingress controller.
type Ingress struct {
	// The controller: traefik or nginx.
	Controller string `yaml:"controller" oneof:"traefik nginx" default:"traefik"`
	// The port on every node that serves HTTP.
	HTTPPort int `yaml:"httpPort" range:"1 65535" default:"30080"`
	// The port on every node that serves HTTPS.
	HTTPSPort int `yaml:"httpsPort" range:"1 65535" default:"30443"`
	// Additional arguments for the controller.
	Args []string `yaml:"args"`
}

// Manifest is one entry of addons.manifests: a URL, or the files read from a path in name order.
type Manifest struct {
	URL   string
	Files []File
}
