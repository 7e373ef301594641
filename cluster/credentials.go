package cluster

import "time"

// PKI configures the certificates.
type PKI struct {
	// The algorithm of every generated key.
	Algorithm Algorithm `yaml:"algorithm" oneof:"ecdsa-p256 rsa-2048 rsa-4096" default:"ecdsa-p256"`
	// The directory on each machine that stores certificates and keys.
	Directory string `yaml:"directory" is:"writable path" default:"/etc/kubernetes/pki"`
	// A custom cluster CA. Set all three CAs or none.
	CA *CustomCA `yaml:"ca"`
	// A custom etcd CA.
	EtcdCA *CustomCA `yaml:"etcdCA"`
	// A custom front-proxy CA.
	FrontProxyCA *CustomCA `yaml:"frontProxyCA"`
}

// Algorithm is a key algorithm.
type Algorithm string

// The key algorithms.
const (
	ECDSAP256 Algorithm = "ecdsa-p256"
	RSA2048   Algorithm = "rsa-2048"
	RSA4096   Algorithm = "rsa-4096"
)

// CustomCA is a certificate authority that the user supplies.
type CustomCA struct {
	// The CA's certificate, alone or with its chain.
	Cert File `yaml:"cert" need:"the certificate file"`
	// The CA's unencrypted key.
	Key File `yaml:"key" need:"the key file"`
}

// BootstrapToken configures the tokens with which unnamed machines join.
type BootstrapToken struct {
	// The worker role's token. Default: generated.
	Value Secret `yaml:"value" is:"token"`
	// The lifetime of a token, from its creation. Default: it does not expire.
	TTL time.Duration `yaml:"ttl"`
	// Additional groups that a token authenticates as.
	Groups []string `yaml:"groups" is:"token group"`
	// The permitted usages of a token: authentication, signing.
	Usages []string `yaml:"usages" oneof:"authentication signing" default:"authentication signing"`
}

// Secrets configures the secrets file.
type Secrets struct {
	// Public age keys to which the secrets file is encrypted, so that it can be committed.
	AgeRecipients []string `yaml:"ageRecipients" is:"age recipient"`
}
