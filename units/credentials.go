package units

import (
	"fmt"
	"path"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

const (
	kubernetesDir = "/etc/kubernetes"
	accountsFile  = "/etc/sysusers.d/kubekiln.conf"
)

// getPKIPath returns the path on the machine of the file name in the PKI directory.
func (b *machineBuilder) getPKIPath(name string) string {
	return path.Join(b.cluster.PKI.Directory, name)
}

func (b *machineBuilder) getCertPath(leaf string) string { return b.getPKIPath(leaf + ".crt") }
func (b *machineBuilder) getKeyPath(leaf string) string  { return b.getPKIPath(leaf + ".key") }
func (b *machineBuilder) getCACertPath(ca pki.CA) string { return b.getCertPath(string(ca)) }

// getEtcdAccount returns an account separate from the control plane's, so that neither can read the other's files.
func (b *machineBuilder) getEtcdAccount() cluster.Account {
	a := b.cluster.ControlPlane.User
	return cluster.Account{Name: a.Name + "-etcd", UID: a.UID + 1, GID: a.GID + 1}
}

func toFileOwner(a cluster.Account) machine.Owner { return machine.Owner{UID: a.UID, GID: a.GID} }

// getLeafOwner returns the owner of the private key of leaf.
func (b *machineBuilder) getLeafOwner(leaf string) machine.Owner {
	switch leaf {
	case pki.EtcdServer, pki.EtcdPeer:
		return toFileOwner(b.getEtcdAccount())
	case pki.APIServer, pki.APIServerKubeletClient, pki.APIServerEtcdClient, pki.FrontProxyClient,
		pki.ControllerManager, pki.Scheduler:
		return toFileOwner(b.cluster.ControlPlane.User)
	default:
		return machine.Owner{}
	}
}

// addCredentials adds the machine's certificates and the kubelet's kubeconfig. A machine receives a CA's private key
// only if it must renew a leaf certificate of that CA, which no worker does.
func (b *machineBuilder) addCredentials(embedLeaves bool) {
	b.addAccounts()
	b.addPublicFile(b.getCACertPath(pki.ClusterCA), b.secrets.CA(pki.ClusterCA).Cert)
	if !b.isControlPlane() {
		b.addKubeconfig(config.KubeletKubeconfig, machine.Owner{}, pki.Kubeconfig{
			Server: b.getAPIURL(), User: pki.KubeletClient, CertFile: config.KubeletClientCert, KeyFile: config.KubeletClientCert,
		})
	}
	if b.node == nil {
		b.addKubeconfig(config.BootstrapKubeconfig, machine.Owner{}, pki.Kubeconfig{
			Server: b.getAPIURL(), User: "bootstrap", Token: b.secrets.Token(b.role).Value(),
		})
		return
	}

	renewed := config.Credentials{Directory: b.cluster.PKI.Directory, Algorithm: b.cluster.PKI.Algorithm}
	for _, leaf := range pki.Leaves(b.cluster, b.node) {
		if !leaf.ExpiresWithCA {
			renewed.Leaves = append(renewed.Leaves, config.Leaf{Leaf: leaf, Owner: b.getLeafOwner(leaf.Name)})
			b.nodeConfig.Credentials = &renewed
			b.addCA(leaf.CA)
		}
		if leaf.ExpiresWithCA || embedLeaves {
			pair, err := b.secrets.Issue(b.node.Name, leaf)
			b.recordError(err)
			b.addKeyPair(leaf.Name, pair, b.getLeafOwner(leaf.Name))
		}
	}
	if b.isControlPlane() {
		b.addLeafKubeconfig(config.KubeletKubeconfig, pki.KubeletClient)
		b.addLeafKubeconfig(config.AdminKubeconfig, pki.SuperAdmin)
	} else {
		b.addLeafKubeconfig(config.BootstrapKubeconfig, pki.Join)
	}
}

func (b *machineBuilder) addAccounts() {
	var lines []string
	addAccount := func(a cluster.Account) {
		lines = append(lines, fmt.Sprintf("g %s %d", a.Name, a.GID), fmt.Sprintf("u %s %d:%d", a.Name, a.UID, a.GID))
	}
	if b.isControlPlane() {
		addAccount(b.cluster.ControlPlane.User)
	}
	if b.runsEtcd() {
		addAccount(b.getEtcdAccount())
	}
	if len(lines) > 0 {
		b.addTextFile(accountsFile, lines...)
	}
}

func (b *machineBuilder) addCA(ca pki.CA) {
	var fileOwner machine.Owner
	if ca == pki.ClusterCA {
		// The controller manager signs kubelets' certificates.
		fileOwner = toFileOwner(b.cluster.ControlPlane.User)
	}
	b.addKeyPair(string(ca), b.secrets.CA(ca), fileOwner)
}

func (b *machineBuilder) addKeyPair(name string, pair pki.KeyPair, fileOwner machine.Owner) {
	b.addPublicFile(b.getCertPath(name), pair.Cert)
	b.addSecretFile(b.getKeyPath(name), pair.Key, fileOwner)
}

// addLeafKubeconfig adds a kubeconfig that references the certificate and key by path, so that clients load a renewed
// certificate without a restart.
func (b *machineBuilder) addLeafKubeconfig(path, leaf string) {
	b.addKubeconfig(path, b.getLeafOwner(leaf), pki.Kubeconfig{
		Server: b.getAPIURL(), User: leaf, CertFile: b.getCertPath(leaf), KeyFile: b.getKeyPath(leaf),
	})
}

func (b *machineBuilder) addKubeconfig(path string, fileOwner machine.Owner, k pki.Kubeconfig) {
	k.Cluster, k.CAFile = b.cluster.Name, b.getCACertPath(pki.ClusterCA)
	data, err := k.Marshal()
	b.recordError(err)
	b.addSecretFile(path, data, fileOwner)
}

// getAPIURL returns the API server URL for this machine's components. A control-plane node uses its local API server.
func (b *machineBuilder) getAPIURL() string {
	if b.isControlPlane() {
		return "https://" + b.getLocalAPIAddress().String()
	}
	return "https://" + b.cluster.APIEndpoint().String()
}

func (b *machineBuilder) getLocalAPIAddress() cluster.HostPort {
	api := b.cluster.ControlPlane.APIServer
	if api.BindAddress.IsValid() && !api.BindAddress.IsUnspecified() {
		return cluster.HostPort{Host: api.BindAddress.String(), Port: api.Port}
	}
	return cluster.HostPort{Host: "127.0.0.1", Port: api.Port}
}
