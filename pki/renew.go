package pki

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
)

// Renew checks the files of leaf l in the PKI directory dir and, if renewal is due, returns a new pair for the caller to
// write, key first. Renewal is due if the files are missing or corrupt, do not match l, or are past two thirds of their
// lifetime. A valid key is reused, so that a concurrent reader never sees a mismatched certificate and key.
func Renew(dir string, algorithm cluster.Algorithm, l Leaf, now time.Time) (pair KeyPair, due bool, err error) {
	caFiles, err := readPair(dir, string(l.CA))
	if err != nil {
		return KeyPair{}, false, err
	}
	a, err := parseAuthority(caFiles)
	if err != nil {
		return KeyPair{}, false, fmt.Errorf("read the CA %s: %w", filepath.Join(dir, string(l.CA)), err)
	}
	if now.Before(a.cert.NotBefore) || now.After(a.cert.NotAfter) {
		return KeyPair{}, false, fmt.Errorf("the CA %s is valid from %s to %s, but the current time is %s", l.CA,
			a.cert.NotBefore.Format(time.RFC3339), a.cert.NotAfter.Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	current, err := readPair(dir, l.Name)
	if err != nil {
		return KeyPair{}, false, err
	}
	key, err := parseKey(current.Key)
	if err != nil {
		if key, err = generateKey(algorithm); err != nil {
			return KeyPair{}, false, err
		}
	}
	cert, err := verifyLeaf(a.cert, current.Cert, l, now)
	if err == nil && isSamePublicKey(cert.PublicKey, key.Public()) && l.matchesCertificate(cert) &&
		(now.Before(cert.NotAfter.Add(-LeafLifetime/3)) || cert.NotAfter.Equal(a.cert.NotAfter)) {
		return current, false, nil
	}
	pair, err = a.signLeaf(l, key, generateRandomBytes(serialSize), now)
	return pair, err == nil, err
}

// readPair reads name.crt and name.key. The field of a missing file is empty.
func readPair(dir, name string) (KeyPair, error) {
	var pair KeyPair
	for suffix, field := range map[string]*[]byte{".crt": &pair.Cert, ".key": &pair.Key} {
		data, err := os.ReadFile(filepath.Join(dir, name+suffix))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return KeyPair{}, fmt.Errorf("read the certificate %s: %w", name, err)
		}
		*field = data
	}
	return pair, nil
}

func (l Leaf) matchesCertificate(cert *x509.Certificate) bool {
	return cert.Subject.CommonName == l.CommonName &&
		slices.Equal(slices.Sorted(slices.Values(cert.Subject.Organization)), slices.Sorted(slices.Values(l.Organizations))) &&
		slices.Equal(cert.DNSNames, l.DNSNames) &&
		slices.EqualFunc(cert.IPAddresses, l.IPs, func(actual net.IP, expected netip.Addr) bool { return actual.Equal(expected.AsSlice()) })
}

func generateRandomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}
