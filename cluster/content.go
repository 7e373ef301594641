package cluster

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
)

// checkContent validates the content of f with check, and reports whether f is set and valid.
func (l *loader) checkContent(field string, f File, check func([]byte) error) bool {
	if f.Path == "" {
		return false
	}
	err := check(f.Data)
	if err != nil {
		l.errorf(field, "%s %v", quoteRedacted(f.Path), err)
	}
	return err == nil
}

func checkCertificates(data []byte) error {
	if bytes.Contains(data, []byte("PRIVATE KEY-----")) {
		return errors.New("contains a private key, which every reader of the certificate would receive; move the certificates to a separate file")
	}
	if !x509.NewCertPool().AppendCertsFromPEM(data) {
		return errors.New("contains no PEM certificate; convert a DER certificate with openssl x509 -inform der")
	}
	return nil
}

func checkKeyPair(cert, key []byte) error {
	if _, err := tls.X509KeyPair(cert, key); err != nil {
		return fmt.Errorf("is not the certificate's key (%w); provide it as unencrypted PEM", err)
	}
	return nil
}

// kubernetesObject contains the fields common to Kubernetes objects and configuration files.
type kubernetesObject struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   struct {
		Name   string
		Labels map[string]string
	}
	Items []kubernetesObject
}

func checkSchedulerConfig(data []byte) error {
	const version, kind = "kubescheduler.config.k8s.io/v1", "KubeSchedulerConfiguration"
	var config kubernetesObject
	if yaml.Unmarshal(data, &config) != nil || config.APIVersion != version || config.Kind != kind {
		return fmt.Errorf("is not a scheduler configuration that Kubernetes supports; it needs valid YAML with apiVersion: %s and kind: %s", version, kind)
	}
	return nil
}

func checkManifest(data []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for number := 1; ; number++ {
		var o *kubernetesObject
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return nil
		}
		// A type error would quote values, which may be secret.
		if _, mistyped := errors.AsType[*yaml.TypeError](err); err != nil && !mistyped {
			return fmt.Errorf("is not valid YAML (%w); correct it", redact.YAMLError(err))
		}
		if err != nil || o != nil && (o.APIVersion == "" || o.Kind == "" || o.Metadata.Name == "" && o.Items == nil) {
			return fmt.Errorf("contains no Kubernetes object in document %d; each requires an apiVersion, a kind and a metadata.name", number)
		}
	}
}
