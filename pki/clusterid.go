package pki

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
)

// ClusterID identifies the cluster on installed disks. It is not secret. It depends on the seed alone, so
// every secrets file has one, and it survives a rename and the replacement of any CA or key.
// Code that replaces the seed must first store the ID.
func (s *Secrets) ClusterID() string {
	mac := hmac.New(sha256.New, s.seed)
	mac.Write([]byte("kubekiln cluster ID"))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// ParseFingerprint returns the fingerprint of the first certificate in certPEM, in the form of Secrets.Fingerprint.
func ParseFingerprint(certPEM []byte) (string, error) {
	certs, err := ParseCertificates(certPEM)
	if err != nil {
		return "", err
	}
	return computeFingerprint(certs[0]), nil
}
