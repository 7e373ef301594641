package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/cluster"
)

// SecretsVersion is the version of the secrets file's format.
const SecretsVersion = 1

const secretSize = 32

type secretsFile struct {
	Version    int              `yaml:"version"`
	Keys       keyring          `yaml:"keys"`
	Generation int              `yaml:"generation"`
	Tokens     map[string]Token `yaml:"tokens"`
	// IssueRecords is a list because the YAML library takes quadratic time over a large map.
	IssueRecords []*issueRecord `yaml:"issued"`
	// TokensChecksum covers Generation and Tokens. It is optional, and separate from Checksum, which identifies the cluster.
	TokensChecksum string `yaml:"tokensChecksum,omitempty"`
	// Checksum covers Keys. It is the last field, so that it is missing from a truncated file.
	Checksum string `yaml:"checksum"`
}

// keyring is the immutable part of the secrets file.
type keyring struct {
	Algorithm         cluster.Algorithm `yaml:"algorithm"`
	Authorities       map[CA]storedPair `yaml:"authorities"`
	ServiceAccountKey string            `yaml:"serviceAccount"`
	EncryptionKey     string            `yaml:"encryption"`
	// Seed is the input for deriving leaf keys and serial numbers.
	Seed string `yaml:"seed"`
}

// storedPair has no key when the CA is user-provided.
type storedPair struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key,omitempty"`
}

func (k keyring) computeChecksum() string {
	h := sha256.New()
	fmt.Fprintln(h, k.Algorithm, k.ServiceAccountKey, k.EncryptionKey, k.Seed)
	for _, ca := range CAs {
		fmt.Fprintln(h, k.Authorities[ca].Cert, k.Authorities[ca].Key)
	}
	return hex.EncodeToString(h.Sum(nil))
}

func (f secretsFile) computeTokensChecksum() string {
	h := sha256.New()
	fmt.Fprintln(h, f.Keys.Seed, f.Generation)
	for _, role := range slices.Sorted(maps.Keys(f.Tokens)) {
		token := f.Tokens[role]
		fmt.Fprintln(h, role, token.Value(), int64(token.TTL), token.Expires.Unix())
	}
	return hex.EncodeToString(h.Sum(nil))
}

// Marshal returns the content of the secrets file.
func (s *Secrets) Marshal() ([]byte, error) {
	text := bytes.NewBufferString("# This cluster's keys, written by kubekiln. Keep them private and back them up: they cannot be regenerated.\n")
	file := s.file
	file.TokensChecksum = file.computeTokensChecksum()
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(file), encoder.Close()); err != nil {
		return nil, fmt.Errorf("encode the secrets: %w", err)
	}
	return text.Bytes(), nil
}

// ParseSecrets reads a secrets file. Call Update before using the result.
func ParseSecrets(data []byte) (*Secrets, error) {
	var file secretsFile
	err := yaml.Unmarshal(data, &file)
	switch {
	case file.Version > SecretsVersion:
		return nil, fmt.Errorf("the file has format version %d, expected %d; use a newer kubekiln", file.Version, SecretsVersion)
	case err != nil:
		// The library's message may quote a secret.
		return nil, errors.New("the file is corrupt: invalid YAML or unexpected structure")
	case file.Version != SecretsVersion || file.Checksum == "":
		return nil, errors.New("the file is corrupt: empty, truncated or not a secrets file")
	case file.Checksum != file.Keys.computeChecksum():
		return nil, errors.New("the file is corrupt: the keys do not match their checksum")
	case file.TokensChecksum != "" && file.TokensChecksum != file.computeTokensChecksum():
		return nil, errors.New("the file is corrupt: tokens and generation do not match tokensChecksum")
	}
	s, err := decodeSecrets(file)
	if err != nil {
		return nil, fmt.Errorf("the file is corrupt: %w", err)
	}
	return s, nil
}

func decodeSecrets(file secretsFile) (*Secrets, error) {
	s := &Secrets{file: file, authorities: map[CA]*authority{}, issueRecords: map[string]*issueRecord{}}
	var err error
	for _, ca := range CAs {
		if s.authorities[ca], err = file.Keys.Authorities[ca].toAuthority(); err != nil {
			return nil, fmt.Errorf("parse the CA %s: %w", ca, err)
		}
	}
	if s.saPublic, err = encodePublicKey(file.Keys.ServiceAccountKey); err != nil {
		return nil, fmt.Errorf("parse the service-account key: %w", err)
	}
	s.seed, _ = hex.DecodeString(file.Keys.Seed)
	s.encKey, _ = hex.DecodeString(file.Keys.EncryptionKey)
	if len(s.seed) != secretSize || len(s.encKey) != secretSize {
		return nil, fmt.Errorf("the seed and the encryption key must have %d bytes", secretSize)
	}
	for role, token := range file.Tokens {
		if !token.isWellFormed() {
			return nil, fmt.Errorf("the token of the role %q is malformed", role)
		}
	}
	for _, record := range file.IssueRecords {
		if record == nil || record.Issued.IsZero() {
			return nil, errors.New("an issue time is missing")
		}
		s.issueRecords[record.Node] = record
	}
	return s, nil
}

func (p storedPair) toAuthority() (*authority, error) {
	if p.Key != "" {
		return parseAuthority(KeyPair{[]byte(p.Cert), []byte(p.Key)})
	}
	certs, err := ParseCertificates([]byte(p.Cert))
	if err != nil {
		return nil, err
	}
	return &authority{cert: certs[0]}, nil
}

func encodePublicKey(private string) ([]byte, error) {
	key, err := parseKey([]byte(private))
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	return encodePEM("PUBLIC KEY", der), err
}
