package pki

import (
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
)

// SettingError reports a value in the cluster file that prevents generating the credentials.
type SettingError struct {
	// Field is the value's path, such as pki.ca.key.
	Field string
	Err   error
}

func (e *SettingError) Error() string { return e.Field + ": " + e.Err.Error() }

func (e *SettingError) Unwrap() error { return e.Err }

var caFields = map[CA]string{ClusterCA: "pki.ca", EtcdCA: "pki.etcdCA", FrontProxyCA: "pki.frontProxyCA"}

// loadCustomCAs loads the user-provided CAs, if any. The error joins one SettingError for each invalid CA.
func loadCustomCAs(c *cluster.Cluster, now time.Time) (map[CA]*authority, error) {
	filesByCA := map[CA]*cluster.CustomCA{ClusterCA: c.PKI.CA, EtcdCA: c.PKI.EtcdCA, FrontProxyCA: c.PKI.FrontProxyCA}
	customCAs := map[CA]*authority{}
	var problems []error
	for _, ca := range CAs {
		if filesByCA[ca] == nil {
			continue
		}
		a, err := loadCustomCA(c, ca, filesByCA[ca], now)
		if err == nil {
			err = a.checkSeparate(ca, customCAs)
			customCAs[ca] = a
		}
		problems = append(problems, err)
	}
	return customCAs, errors.Join(problems...)
}

func loadCustomCA(c *cluster.Cluster, ca CA, files *cluster.CustomCA, now time.Time) (*authority, error) {
	newSettingError := func(key string, file cluster.File, err error) error {
		return &SettingError{caFields[ca] + "." + key, fmt.Errorf("%s: %w", file.Path, err)}
	}
	certs, err := ParseCertificates(files.Cert.Data)
	if err != nil {
		return nil, newSettingError("cert", files.Cert, err)
	}
	key, err := parseKey(files.Key.Data)
	if err != nil {
		return nil, newSettingError("key", files.Key, err)
	}
	a, err := newAuthority(certs, key)
	if err != nil {
		return nil, newSettingError("key", files.Key, err)
	}
	if err := a.checkUsable(now); err != nil {
		return nil, newSettingError("cert", files.Cert, err)
	}
	if err := a.checkConstraints(c, ca, now); err != nil {
		return nil, newSettingError("cert", files.Cert, err)
	}
	return a, nil
}

func (a *authority) checkUsable(now time.Time) error {
	rsaKey, isRSA := a.cert.PublicKey.(*rsa.PublicKey)
	switch {
	case !a.cert.IsCA:
		return fmt.Errorf("%q is not a CA; it needs basicConstraints CA:TRUE", a.cert.Subject)
	case a.cert.KeyUsage != 0 && a.cert.KeyUsage&x509.KeyUsageCertSign == 0:
		return fmt.Errorf("%q may not sign certificates; it needs keyUsage keyCertSign", a.cert.Subject)
	case now.After(a.cert.NotAfter):
		return fmt.Errorf("%q expired on %s; renew it", a.cert.Subject, a.cert.NotAfter.Format(time.DateOnly))
	case now.Before(a.cert.NotBefore):
		return fmt.Errorf("%q is not valid until %s; check this machine's clock", a.cert.Subject, a.cert.NotBefore.Format(time.RFC3339))
	case isRSA && rsaKey.N.BitLen() < 2048:
		return fmt.Errorf("%q has an RSA key of %d bits; it needs 2048 or more", a.cert.Subject, rsaKey.N.BitLen())
	}
	return nil
}

// checkConstraints signs test leaves and verifies them as a node does, to detect name constraints, key usages and critical
// extensions that would break the cluster.
func (a *authority) checkConstraints(c *cluster.Cluster, ca CA, now time.Time) error {
	key, err := generateKey(cluster.ECDSAP256)
	if err != nil {
		return err
	}
	for _, n := range append(c.ListNodesByRole(cluster.RoleControlPlane), c.ListNodesByRole(cluster.RoleEtcd)...) {
		for _, l := range Leaves(c, n) {
			if l.CA != ca {
				continue
			}
			pair, err := a.signLeaf(l, key, []byte{1}, now)
			if err == nil {
				_, err = verifyLeaf(a.cert, pair.Cert, l, now)
			}
			if err != nil {
				return fmt.Errorf("this CA cannot issue a valid %s certificate for node %s; it needs fewer constraints: %w", l.Name, n.Name, err)
			}
		}
	}
	return nil
}

// checkSeparate rejects CAs under which a worker's certificate could also authenticate to etcd or impersonate any user.
func (a *authority) checkSeparate(ca CA, others map[CA]*authority) error {
	for _, name := range CAs {
		other := others[name]
		if other != nil && (isSamePublicKey(a.cert.PublicKey, other.cert.PublicKey) || other.cert.CheckSignatureFrom(a.cert) == nil) {
			return &SettingError{caFields[ca] + ".cert", fmt.Errorf(
				"is the same CA as %s, or its issuer, so this CA's clients would trust that CA's certificates; specify three separate CAs", caFields[name])}
		}
	}
	return nil
}

// verifyLeaf checks that certPEM is signed by ca and is valid at now for each extended key usage of l.
func verifyLeaf(ca *x509.Certificate, certPEM []byte, l Leaf, now time.Time) (*x509.Certificate, error) {
	certs, err := ParseCertificates(certPEM)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	for _, usage := range l.extKeyUsages() {
		if _, err := certs[0].Verify(x509.VerifyOptions{Roots: roots, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
			return nil, err
		}
	}
	return certs[0], nil
}
