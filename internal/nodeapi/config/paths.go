package config

import "github.com/kubekiln/kubekiln/cluster"

// Paths on a node that the generated units and kubekiln-node agree on.
const (
	// Path is the path of the node config.
	Path = "/etc/kubekiln/node.json"
	// RolePath is the path of the config of a machine that has not yet identified which named node it is.
	RolePath = "/etc/kubekiln/role.json"
	// IdentitiesDir contains, per node name, a tree of the files that are specific to that node.
	IdentitiesDir = "/etc/kubekiln/identities"
	// BootstrapDir contains the manifests that the control plane applies, in name order.
	BootstrapDir = "/etc/kubekiln/bootstrap"
	// StateDir stores the state that persists across reboots.
	StateDir = "/var/lib/kubekiln"
	// EnvFile provides units with NODE_NAME, NODE_IP (one per family, joined by a comma) and PROVIDER_ID.
	EnvFile = "/run/kubekiln/node.env"
	// ResolvConf is a copy of the resolver file that lists the real upstream servers, for pods.
	ResolvConf = "/run/kubekiln/resolv.conf"

	// BinDir contains the Kubernetes, etcd and containerd binaries, and kubekiln-node.
	BinDir = "/opt/bin"
	// NodeBinary is the path of kubekiln-node.
	NodeBinary = BinDir + "/kubekiln-node"
	// CNIBinDir contains the CNI plugins.
	CNIBinDir = "/opt/cni/bin"
	// CNIConfDir contains the CNI configuration that the pod network writes for the container runtime.
	CNIConfDir = "/etc/cni/net.d"

	// BaseManifest exists only on a kubekiln image, which already includes every binary.
	BaseManifest = "/usr/lib/kubekiln/base.json"
	// ImagesDir contains the container image archives of a kubekiln image.
	ImagesDir = "/usr/lib/kubekiln/images"
	// ImageFilesDir contains the files of each image whose archive is a stub, in a directory named after the image ID.
	ImageFilesDir = "/usr/lib/kubekiln/image-files"
	// StubPrefix followed by that ID is the name of such an archive, and of the only file in its layer.
	StubPrefix = "kubekiln-stub-"

	// KubeletKubeconfig is the node's credential, which kube-proxy and the agent share.
	// On a worker it is usable once KubeletClientCert exists.
	KubeletKubeconfig = "/etc/kubernetes/kubelet.conf"
	// BootstrapKubeconfig is the initial credential of a machine outside the control plane.
	BootstrapKubeconfig = "/etc/kubernetes/bootstrap-kubelet.conf"
	// KubeletClientCert is where a worker's kubelet stores its current client certificate.
	KubeletClientCert = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	// AdminKubeconfig is root's credential on a control-plane machine, for the local API server.
	AdminKubeconfig = "/etc/kubernetes/super-admin.conf"
)

// Names in the cluster that the generated manifests and kubekiln-node agree on.
const (
	// RoleLabelPrefix starts the labels that a kubelet sets on itself to request the
	// node-role.kubernetes.io label of the same name and value, which it may not set.
	RoleLabelPrefix = "role.kubekiln.io/"
	// RemoveAfterLabel specifies, as a duration, how long a Node may be unresponsive before it is deleted.
	RemoveAfterLabel = cluster.RemoveAfterLabel
	// TokenLabel marks the bootstrap token Secrets that kubekiln owns. Its value is the role.
	TokenLabel = "kubekiln.io/token-role"
	// TokenRoleLabelsAnnotation lists on such a Secret, as ROLE=VALUE,..., the additional node-role.kubernetes.io
	// labels that the token's nodes may have.
	TokenRoleLabelsAnnotation = "kubekiln.io/role-labels"
	// CreateOnlyAnnotation marks a bootstrap object that is created once and then managed by the operator.
	CreateOnlyAnnotation = "kubekiln.io/create-only"
	// PendingReasonAnnotation records why a kubelet's certificate signing request is still pending.
	PendingReasonAnnotation = "kubekiln.io/held-because"
)

// CSRConditionReason is the reason of the condition with which kubekiln approves or denies a certificate signing request.
const CSRConditionReason = "KubekilnPolicy"

// The VXLAN device and UDP port of the built-in pod network.
const (
	OverlayDevice = "kiln-vxlan"
	OverlayPort   = 4789
)
