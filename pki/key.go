package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
)

func generateKey(algorithm cluster.Algorithm) (crypto.Signer, error) {
	switch algorithm {
	case cluster.ECDSAP256:
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case cluster.RSA2048:
		return rsa.GenerateKey(rand.Reader, 2048)
	case cluster.RSA4096:
		return rsa.GenerateKey(rand.Reader, 4096)
	}
	return nil, fmt.Errorf("unknown key algorithm %q", algorithm)
}

func generateKeyPEM(algorithm cluster.Algorithm) (string, error) {
	key, err := generateKey(algorithm)
	if err != nil {
		return "", err
	}
	text, err := encodeKey(key)
	return string(text), err
}

// encodeKey uses the same PEM encodings as kubeadm, which are also the shortest.
func encodeKey(key crypto.Signer) ([]byte, error) {
	switch key := key.(type) {
	case *ecdsa.PrivateKey:
		der, err := x509.MarshalECPrivateKey(key)
		return encodePEM("EC PRIVATE KEY", der), err
	case *rsa.PrivateKey:
		return encodePEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), nil
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return encodePEM("PRIVATE KEY", der), err
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func encodeCert(der []byte) []byte { return encodePEM("CERTIFICATE", der) }

// findPEMBlocks returns the PEM blocks whose type ends in suffix. If data contains no PEM, it is returned as one DER block.
func findPEMBlocks(data []byte, suffix string) []*pem.Block {
	block, rest := pem.Decode([]byte(strings.TrimPrefix(string(data), "\ufeff")))
	if block == nil {
		return []*pem.Block{{Bytes: data}}
	}
	var found []*pem.Block
	for ; block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, suffix) {
			found = append(found, block)
		}
	}
	return found
}

// parseKey reads a PKCS #8, PKCS #1 or SEC 1 key, in PEM or DER.
func parseKey(data []byte) (crypto.Signer, error) {
	for _, block := range findPEMBlocks(data, "PRIVATE KEY") {
		if block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
			return nil, errors.New("the key is encrypted; decrypt it with: openssl pkey -in FILE -out ca.key")
		}
		if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			return key, nil
		}
		if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			return key, nil
		}
		key, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	return nil, errors.New("found no unencrypted RSA, ECDSA (P-256, P-384, P-521) or Ed25519 private key; " +
		"to extract one from a .p12 or .pfx file: openssl pkcs12 -in FILE -nocerts -nodes -out ca.key")
}

func isSamePublicKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}
