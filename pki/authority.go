package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"net"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
)

const (
	// ClockSkewAllowance is subtracted from the issue time to get NotBefore, so that nodes with a slow clock accept the certificate.
	ClockSkewAllowance = 24 * time.Hour
	// LeafLifetime is the validity period of a leaf, unless the leaf expires with its CA or the CA expires sooner.
	LeafLifetime = 365 * 24 * time.Hour
	caLifetime   = 10 * LeafLifetime
)

// CAs lists the three certificate authorities.
var CAs = []CA{ClusterCA, EtcdCA, FrontProxyCA}

var caCommonNames = map[CA]string{ClusterCA: "kubernetes", EtcdCA: "etcd-ca", FrontProxyCA: "front-proxy-ca"}

// authority is a parsed CA certificate and its signing key.
type authority struct {
	cert *x509.Certificate
	key  crypto.Signer
	pair KeyPair
	// chain contains the other PEM certificates of the file that contained cert.
	chain []byte
}

func generateAuthority(ca CA, algorithm cluster.Algorithm, now time.Time) (KeyPair, error) {
	key, err := generateKey(algorithm)
	if err != nil {
		return KeyPair{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: caCommonNames[ca]},
		NotBefore:             now.Add(-ClockSkewAllowance),
		NotAfter:              now.Add(caLifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return KeyPair{}, fmt.Errorf("create the CA %s: %w", ca, err)
	}
	keyPEM, err := encodeKey(key)
	return KeyPair{encodeCert(der), keyPEM}, err
}

// ParseCertificates returns every certificate of a PEM file, or the single certificate of a DER file.
func ParseCertificates(data []byte) ([]*x509.Certificate, error) {
	const hint = "for a .p7b file run: openssl pkcs7 -print_certs -in FILE -out ca.crt; " +
		"for a .p12 or .pfx file: openssl pkcs12 -in FILE -nokeys -out ca.crt"
	var certs []*x509.Certificate
	for _, block := range findPEMBlocks(data, "CERTIFICATE") {
		// OpenSSL's TRUSTED CERTIFICATE has trust settings after the certificate.
		var first asn1.RawValue
		if _, err := asn1.Unmarshal(block.Bytes, &first); err != nil {
			return nil, errors.New("found no certificate in PEM or DER; " + hint)
		}
		cert, err := x509.ParseCertificate(first.FullBytes)
		if err != nil {
			return nil, fmt.Errorf("%w; %s", err, hint)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("found no certificate; " + hint)
	}
	return certs, nil
}

func parseAuthority(pair KeyPair) (*authority, error) {
	certs, err := ParseCertificates(pair.Cert)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(pair.Key)
	if err != nil {
		return nil, err
	}
	return newAuthority(certs, key)
}

// newAuthority selects the certificate that matches key, at any index of certs.
func newAuthority(certs []*x509.Certificate, key crypto.Signer) (*authority, error) {
	index := slices.IndexFunc(certs, func(c *x509.Certificate) bool { return isSamePublicKey(c.PublicKey, key.Public()) })
	if index < 0 {
		return nil, fmt.Errorf("the key does not match the certificate %q; specify the private key of that certificate", certs[0].Subject)
	}
	keyPEM, err := encodeKey(key)
	if err != nil {
		return nil, err
	}
	a := &authority{cert: certs[index], key: key, pair: KeyPair{encodeCert(certs[index].Raw), keyPEM}}
	for i, cert := range certs {
		if i != index {
			a.chain = append(a.chain, encodeCert(cert.Raw)...)
		}
	}
	return a, nil
}

// computeExpiry returns the NotAfter time of leaf l for the issue time issued.
func (a *authority) computeExpiry(l Leaf, issued time.Time) time.Time {
	if end := issued.Add(LeafLifetime); !l.ExpiresWithCA && end.Before(a.cert.NotAfter) {
		return end
	}
	return a.cert.NotAfter
}

// signLeaf is deterministic: without a random reader, ECDSA follows RFC 6979.
func (a *authority) signLeaf(l Leaf, key crypto.Signer, serial []byte, issued time.Time) (KeyPair, error) {
	template := &x509.Certificate{
		SerialNumber:          new(big.Int).SetBytes(serial),
		Subject:               pkix.Name{CommonName: l.CommonName, Organization: l.Organizations},
		NotBefore:             issued.Add(-ClockSkewAllowance),
		NotAfter:              a.computeExpiry(l, issued),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           l.extKeyUsages(),
		BasicConstraintsValid: true,
		DNSNames:              l.DNSNames,
	}
	for _, ip := range l.IPs {
		template.IPAddresses = append(template.IPAddresses, net.IP(ip.AsSlice()))
	}
	der, err := x509.CreateCertificate(nil, template, a.cert, key.Public(), a.key)
	if err != nil {
		return KeyPair{}, fmt.Errorf("sign the certificate %s: %w", l.Name, err)
	}
	keyPEM, err := encodeKey(key)
	return KeyPair{encodeCert(der), keyPEM}, err
}

func (l Leaf) extKeyUsages() []x509.ExtKeyUsage {
	var usages []x509.ExtKeyUsage
	if l.Server {
		usages = append(usages, x509.ExtKeyUsageServerAuth)
	}
	if l.Client {
		usages = append(usages, x509.ExtKeyUsageClientAuth)
	}
	return usages
}
