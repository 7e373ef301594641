package cluster

import (
	"net/netip"
	"time"
)

// ControlPlane configures the API server, controller manager, scheduler and etcd.
type ControlPlane struct {
	// How the API server, controller manager and scheduler run.
	Packaging Packaging `yaml:"packaging" oneof:"systemd static-pods" default:"systemd"`
	// Whether ordinary pods run on control-plane machines.
	Schedulable bool `yaml:"schedulable"`
	// The unprivileged account of the API server, controller manager and scheduler.
	User Account `yaml:"user"`
	// The timeout for cluster readiness, in kubekiln wait and in the kubeadm export.
	Timeout time.Duration `yaml:"timeout" default:"4m"`
	// The log level of the API server, controller manager and scheduler.
	Verbosity int `yaml:"verbosity" range:"0 10"`
	// Feature gates for every Kubernetes component.
	FeatureGates map[string]bool `yaml:"featureGates"`

	// Settings for kube-apiserver.
	APIServer APIServer `yaml:"apiServer"`
	// Settings for kube-controller-manager.
	ControllerManager Component `yaml:"controllerManager"`
	// Settings for kube-scheduler.
	Scheduler Scheduler `yaml:"scheduler"`
	// Settings for etcd, which runs on the nodes of role etcd if there are any, else on the control plane.
	Etcd Etcd `yaml:"etcd"`
}

// Packaging is a way to run the control plane.
type Packaging string

// The ways to run the control plane.
const (
	PackagingSystemd    Packaging = "systemd"
	PackagingStaticPods Packaging = "static-pods"
)

// Account is a system user and its group.
type Account struct {
	// The name of the user and of the group.
	Name string `yaml:"name" is:"account" default:"kube"`
	// The user ID.
	UID int `yaml:"uid" range:"1 65532" default:"888"`
	// The group ID.
	GID int `yaml:"gid" range:"1 65532" default:"888"`
}

// Component contains the settings that every Kubernetes control-plane component accepts.
type Component struct {
	// Host paths that are mounted for the component.
	Volumes []Volume `yaml:"volumes"`
	// Flags that override generated ones. A list is joined with commas; null removes a flag.
	Args Args `yaml:"args"`
}

// Volume is a host path that is mounted for a component.
type Volume struct {
	// The path on the machine.
	HostPath string `yaml:"hostPath" is:"path" need:"a path on the machine"`
	// The path at which it is mounted for the component. Default: hostPath.
	MountPath string `yaml:"mountPath" is:"path"`
	// Whether the mount is read-only.
	ReadOnly bool `yaml:"readOnly"`
}

// APIServer configures kube-apiserver.
type APIServer struct {
	// The port that it listens on.
	Port int `yaml:"port" range:"1 65535" default:"6443"`
	// The address that it listens on. Default: all.
	BindAddress netip.Addr `yaml:"bindAddress"`
	// Additional subject alternative names for its certificate.
	SANs []string `yaml:"sans" is:"certificate name"`
	// Admission plugins to add to the defaults, which include NodeRestriction.
	AdmissionPlugins []string `yaml:"admissionPlugins" is:"word"`
	// The authorization modes, in order.
	AuthorizationModes []string `yaml:"authorizationModes" oneof:"Node RBAC Webhook ABAC AlwaysAllow AlwaysDeny" default:"Node RBAC"`
	// true allows anonymous requests on every path, and false on none. Default: health endpoints only.
	AnonymousAuth *bool `yaml:"anonymousAuth"`
	// A CSV file of static bearer tokens.
	TokenFile File `yaml:"tokenFile"`
	// Authentication by a proxy that sets request headers.
	RequestHeaders RequestHeaders `yaml:"requestHeaders"`
	// The issuer of service-account tokens. Default: https://kubernetes.default.svc.<domain>.
	ServiceAccountIssuer string `yaml:"serviceAccountIssuer" is:"word"`
	// The path of the log file on the machine. Default: the journal.
	LogFile string `yaml:"logFile" is:"path"`

	Component `yaml:",inline"`
}

// RequestHeaders names the headers of an authenticating proxy.
type RequestHeaders struct {
	// The header that contains the user name.
	User string `yaml:"user" is:"header" default:"X-Remote-User"`
	// The header that contains the groups.
	Group string `yaml:"group" is:"header" default:"X-Remote-Group"`
	// The prefix of headers that contain extra attributes.
	ExtraPrefix string `yaml:"extraPrefix" is:"header" default:"X-Remote-Extra-"`
	// The CA of the proxy's client certificate, trusted in addition to the front-proxy CA.
	CA File `yaml:"ca"`
}

// Scheduler configures kube-scheduler.
type Scheduler struct {
	// A KubeSchedulerConfiguration file.
	Config File `yaml:"config"`
	// Whether to use the configuration that TopoLVM's extender needs.
	TopoLVM bool `yaml:"topolvm"`

	Component `yaml:",inline"`
}

// Etcd configures etcd. It runs on the nodes of role etcd if there are any, else on the control plane.
type Etcd struct {
	// How etcd is installed on a stock OS: archive or package.
	Install InstallMethod `yaml:"install" oneof:"archive package" default:"archive"`
	// The data directory.
	DataDir string `yaml:"dataDir" is:"path" default:"/var/lib/etcd"`
	// Periodic snapshots.
	Snapshots Snapshots `yaml:"snapshots"`
	// A snapshot to restore at bootstrap: a URL, or a local file that is embedded in the image. It requires restoreDate.
	RestoreFrom string `yaml:"restoreFrom"`
	// The date of the restore, as YYYY-MM-DD. The request expires 72 hours after 00:00 UTC on that day.
	RestoreDate string `yaml:"restoreDate" is:"date"`
	// Flags that override generated ones. A list is joined with commas; null removes a flag.
	Args Args `yaml:"args"`
	// An external etcd cluster, which kubekiln does not run.
	External *ExternalEtcd `yaml:"external"`
}

// Snapshots schedules etcd snapshots on every member.
type Snapshots struct {
	// The interval between snapshots. 0 disables them.
	Every time.Duration `yaml:"every" default:"6h"`
	// The number of snapshots that each member retains.
	Keep int `yaml:"keep" range:"1 100000" default:"28"`
	// A URL under which each snapshot is stored with HTTP PUT.
	UploadURL string `yaml:"uploadURL" is:"URL"`
}

// ExternalEtcd is an etcd cluster that kubekiln does not run.
type ExternalEtcd struct {
	// Its client URLs.
	Endpoints []string `yaml:"endpoints" is:"URL" need:"the client URLs"`
	// The CA of its serving certificates.
	CA File `yaml:"ca" need:"the CA of the servers"`
	// The API server's client certificate.
	Cert File `yaml:"cert" need:"a client certificate"`
	// That certificate's key.
	Key File `yaml:"key" need:"the key of the client certificate"`
}
