package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
)

// Secrets contains all random and time-dependent state of a cluster. Together with the cluster file, it determines every
// credential. Read-only methods may be called concurrently.
type Secrets struct {
	file        secretsFile
	authorities map[CA]*authority
	// issueRecords indexes file.IssueRecords by name.
	issueRecords map[string]*issueRecord
	seed         []byte
	encKey       []byte
	saPublic     []byte
}

// NewSecrets generates the secrets of a new cluster. An invalid user-provided CA is reported as a SettingError.
func NewSecrets(c *cluster.Cluster, now time.Time) (*Secrets, error) {
	customCAs, err := loadCustomCAs(c, now)
	if err != nil {
		return nil, err
	}
	keys := keyring{
		Algorithm:     c.PKI.Algorithm,
		Authorities:   map[CA]storedPair{},
		EncryptionKey: hex.EncodeToString(generateRandomBytes(secretSize)),
		Seed:          hex.EncodeToString(generateRandomBytes(secretSize)),
	}
	if keys.ServiceAccountKey, err = generateKeyPEM(keys.Algorithm); err != nil {
		return nil, err
	}
	for _, ca := range CAs {
		if a := customCAs[ca]; a != nil {
			keys.Authorities[ca] = storedPair{Cert: string(a.pair.Cert)}
			continue
		}
		pair, err := generateAuthority(ca, keys.Algorithm, now)
		if err != nil {
			return nil, err
		}
		keys.Authorities[ca] = storedPair{string(pair.Cert), string(pair.Key)}
	}
	s, err := decodeSecrets(secretsFile{Version: SecretsVersion, Keys: keys, Checksum: keys.computeChecksum()})
	if err != nil {
		return nil, err
	}
	if _, err := s.reconcile(c, customCAs, now); err != nil {
		return nil, err
	}
	return s, nil
}

// CheckCAs validates the user-provided CAs. The error joins one SettingError for each invalid CA.
func CheckCAs(c *cluster.Cluster, now time.Time) error {
	_, err := loadCustomCAs(c, now)
	return err
}

// Update reconciles the secrets with the cluster file: user-provided CAs, role tokens and node issue times. It reports whether
// the secrets must be saved again. It never replaces a CA.
func (s *Secrets) Update(c *cluster.Cluster, now time.Time) (changed bool, err error) {
	customCAs, err := loadCustomCAs(c, now)
	if err != nil {
		return false, err
	}
	return s.reconcile(c, customCAs, now)
}

func (s *Secrets) reconcile(c *cluster.Cluster, customCAs map[CA]*authority, now time.Time) (changed bool, err error) {
	if storedAlgorithm := s.file.Keys.Algorithm; storedAlgorithm != c.PKI.Algorithm {
		return false, &SettingError{"pki.algorithm", fmt.Errorf("this cluster's keys are %s and are never replaced; set it to %[1]s", storedAlgorithm)}
	}
	if err := errors.Join(s.useCustomCA(ClusterCA, customCAs), s.useCustomCA(EtcdCA, customCAs), s.useCustomCA(FrontProxyCA, customCAs)); err != nil {
		return false, err
	}
	changed = s.updateTokens(c, truncateToSecond(now))
	recordsChanged, err := s.updateIssueRecords(c, truncateToSecond(now))
	return changed || recordsChanged, err
}

// useCustomCA uses the user-provided CA if its key is the one that the cluster was created with. Its certificate may be newer.
func (s *Secrets) useCustomCA(ca CA, customCAs map[CA]*authority) error {
	current, customCA := s.authorities[ca], customCAs[ca]
	switch {
	case customCA == nil && current.key == nil:
		return &SettingError{caFields[ca], errors.New("this cluster was created with a user-provided CA, whose key is not in the secrets file; restore this setting")}
	case customCA == nil:
		return nil
	case !isSamePublicKey(customCA.cert.PublicKey, current.cert.PublicKey):
		return &SettingError{caFields[ca], fmt.Errorf("this cluster was created with another CA (%s), and a CA is never replaced; "+
			"restore that CA, or create a new cluster in a separate directory", current.cert.Subject)}
	}
	s.authorities[ca] = customCA
	return nil
}

// CA returns the certificate of ca, without its chain, and its key. Nodes trust only this certificate: the root above an
// intermediate CA also signs for other parties, which must not be able to authenticate.
func (s *Secrets) CA(ca CA) KeyPair { return s.authorities[ca].pair }

// TrustBundle returns the CA's certificate with the user-provided chain. It is for clients that
// verify a server and require a root CA, such as OpenSSL in a pod; never use it to verify clients.
func (s *Secrets) TrustBundle(ca CA) []byte {
	return slices.Concat(s.authorities[ca].pair.Cert, s.authorities[ca].chain)
}

// CAExpiry returns the NotAfter time of ca.
func (s *Secrets) CAExpiry(ca CA) time.Time { return s.authorities[ca].cert.NotAfter }

// Fingerprint identifies the cluster CA by the SHA-256 of its public key, as kubeadm does.
func (s *Secrets) Fingerprint() string { return computeFingerprint(s.authorities[ClusterCA].cert) }

// ID distinguishes the secrets of clusters that share a CA. It never changes and is not secret.
func (s *Secrets) ID() string { return s.file.Checksum }

func computeFingerprint(cert *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(cert.RawSubjectPublicKeyInfo))
}

// ServiceAccountKey returns, in PEM, the key that signs service-account tokens.
func (s *Secrets) ServiceAccountKey() (private, public []byte) {
	return []byte(s.file.Keys.ServiceAccountKey), s.saPublic
}

// EncryptionKey returns the 32 bytes that encrypt Secrets in etcd.
func (s *Secrets) EncryptionKey() []byte { return s.encKey }

// truncateToSecond converts t to UTC and truncates it to seconds, the precision of a certificate's validity period.
func truncateToSecond(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }
