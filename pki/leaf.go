// Package pki generates a cluster's CAs, certificates, kubeconfigs and tokens.
package pki

import "net/netip"

// CA names a certificate authority by the path of its files, without .crt or .key, in the PKI directory.
type CA string

// The three CAs.
const (
	ClusterCA    CA = "ca"
	EtcdCA       CA = "etcd/ca"
	FrontProxyCA CA = "front-proxy-ca"
)

// The leaves, by the path of their files, without .crt or .key, in the PKI directory.
const (
	APIServer              = "apiserver"
	APIServerKubeletClient = "apiserver-kubelet-client"
	APIServerEtcdClient    = "apiserver-etcd-client"
	FrontProxyClient       = "front-proxy-client"
	ControllerManager      = "controller-manager"
	Scheduler              = "scheduler"
	SuperAdmin             = "super-admin"
	KubeletClient          = "kubelet-client"
	KubeletServer          = "kubelet"
	EtcdServer             = "etcd/server"
	EtcdPeer               = "etcd/peer"
	EtcdHealthcheckClient  = "etcd/healthcheck-client"
	// Join is the bootstrap credential of a named node outside the control plane. It expires with the CA, and only permits
	// requesting that node's kubelet certificate.
	Join = "join"
)

// Users and groups that certificates and tokens authenticate as.
const (
	// AdminGroup is bound to cluster-admin. Unlike system:masters, it can be unbound. kubeadm binds
	// the same group, so the admin's credential also works in a cluster created from the kubeadm export.
	AdminGroup = "kubeadm:cluster-admins"
	// JoinUserPrefix is followed by the node's name in a Join certificate.
	JoinUserPrefix = "kubekiln:join:"
	// JoinGroup is the group of every Join certificate.
	JoinGroup = "kubekiln:joiners"
	// TokenGroup is the group of every bootstrap token of a worker role.
	TokenGroup = "system:bootstrappers:kubekiln"
)

// Leaf describes one certificate. It contains everything needed to reissue the certificate.
type Leaf struct {
	Name          string       `json:"name"`
	CA            CA           `json:"ca"`
	CommonName    string       `json:"commonName"`
	Organizations []string     `json:"organizations,omitzero"`
	DNSNames      []string     `json:"dnsNames,omitzero"`
	IPs           []netip.Addr `json:"ips,omitzero"`
	Server        bool         `json:"server,omitzero"`
	Client        bool         `json:"client,omitzero"`
	// ExpiresWithCA makes the leaf expire with its CA instead of after LeafLifetime.
	ExpiresWithCA bool `json:"lasting,omitzero"`
}

// KeyPair is a certificate and its key, in PEM.
type KeyPair struct{ Cert, Key []byte }
