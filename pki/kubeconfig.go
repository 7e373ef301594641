package pki

import (
	"encoding/base64"

	"go.yaml.in/yaml/v3"
)

// Kubeconfig describes a kubeconfig with one cluster and one user. The CA and the user's credential
// are each either referenced by file path or embedded.
type Kubeconfig struct {
	Cluster, Server, User string
	// ServerName is the name to expect in the server's certificate, if not the host of Server.
	ServerName                string
	CAFile, CertFile, KeyFile string
	Token                     string
	CA                        []byte
	Pair                      KeyPair
}

type kubeconfigFile struct {
	APIVersion     string            `yaml:"apiVersion"`
	Kind           string            `yaml:"kind"`
	Clusters       []kubeconfigEntry `yaml:"clusters"`
	Users          []kubeconfigEntry `yaml:"users"`
	Contexts       []kubeconfigEntry `yaml:"contexts"`
	CurrentContext string            `yaml:"current-context"`
}

type kubeconfigEntry struct {
	Name    string            `yaml:"name"`
	Cluster kubeconfigCluster `yaml:"cluster,omitempty"`
	User    kubeconfigUser    `yaml:"user,omitempty"`
	Context kubeconfigContext `yaml:"context,omitempty"`
}

type kubeconfigCluster struct {
	Server     string `yaml:"server"`
	ServerName string `yaml:"tls-server-name,omitempty"`
	CAFile     string `yaml:"certificate-authority,omitempty"`
	CA         string `yaml:"certificate-authority-data,omitempty"`
}

type kubeconfigUser struct {
	CertFile string `yaml:"client-certificate,omitempty"`
	Cert     string `yaml:"client-certificate-data,omitempty"`
	KeyFile  string `yaml:"client-key,omitempty"`
	Key      string `yaml:"client-key-data,omitempty"`
	Token    string `yaml:"token,omitempty"`
}

type kubeconfigContext struct {
	Cluster string `yaml:"cluster"`
	User    string `yaml:"user"`
}

// Marshal returns the kubeconfig as YAML.
func (k Kubeconfig) Marshal() ([]byte, error) {
	encode := base64.StdEncoding.EncodeToString
	context := k.User + "@" + k.Cluster
	return yaml.Marshal(kubeconfigFile{
		APIVersion:     "v1",
		Kind:           "Config",
		Clusters:       []kubeconfigEntry{{Name: k.Cluster, Cluster: kubeconfigCluster{k.Server, k.ServerName, k.CAFile, encode(k.CA)}}},
		Users:          []kubeconfigEntry{{Name: k.User, User: kubeconfigUser{k.CertFile, encode(k.Pair.Cert), k.KeyFile, encode(k.Pair.Key), k.Token}}},
		Contexts:       []kubeconfigEntry{{Name: context, Context: kubeconfigContext{k.Cluster, k.User}}},
		CurrentContext: context,
	})
}
