package updateserver

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/kubekiln/kubekiln/internal/node/slots"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/pki"
)

// ServeTLS is Serve inside the session that slotupdate.TLSFlag describes. It also runs on a node of an earlier release, so it
// reads only files that every release has.
func (s *Server) ServeTLS(ctx context.Context, input io.Reader, output io.Writer) error {
	m := s.Machine
	if m.Booted.Disk == "" {
		return errNoSlot
	}
	status, err := m.GetStatus(ctx)
	if err != nil {
		return err
	}
	caFile, err := findClusterCAFile(m)
	if err != nil {
		return err
	}
	clusterCA, err := cert.CertsFromFile(caFile)
	if err != nil {
		return fmt.Errorf("read the cluster CA: %w", err)
	}
	tlsConfig := &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The admin's certificate has no host name, so VerifyConnection replaces the default verification.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return verifyAdmin(state.PeerCertificates[0], clusterCA[0]) },
	}
	var identity slotupdate.Identity
	if ca, isMember := slotupdate.GetMemberCA(status.Running.Role); isMember {
		prefix := filepath.Join(filepath.Dir(caFile), string(ca))
		certificate, err := tls.LoadX509KeyPair(prefix+".crt", prefix+".key")
		if err != nil {
			return fmt.Errorf("load the node's credential: %w", err)
		}
		tlsConfig.Certificates, identity.Release = []tls.Certificate{certificate}, &status.Running.Release
	} else if identity.Config, err = m.ReadIgnitionConfig(m.Booted.Slot); err != nil {
		return err
	}
	conn := tls.Client(slotupdate.NewStreamConn(input, output), tlsConfig)
	if err := json.NewEncoder(conn).Encode(identity); err != nil {
		return fmt.Errorf("send the node's identity: %w", err)
	}
	return s.Serve(ctx, conn, conn)
}

// verifyAdmin ignores NotBefore, since the certificate may have been renewed while this node's clock is behind.
func verifyAdmin(peer, clusterCA *x509.Certificate) error {
	if err := peer.CheckSignatureFrom(clusterCA); err != nil {
		return fmt.Errorf("the workstation's certificate is not from the cluster CA: %w", err)
	}
	if !slices.Contains(peer.Subject.Organization, pki.AdminGroup) {
		return fmt.Errorf("the workstation's certificate has the groups %q, expected %s", peer.Subject.Organization, pki.AdminGroup)
	}
	if now := time.Now(); now.After(peer.NotAfter) {
		return fmt.Errorf("the workstation's certificate expired at %s, and the node's time is %s", peer.NotAfter.Format(time.RFC3339), now.Format(time.RFC3339))
	}
	return nil
}

// findClusterCAFile reads the kubelet's kubeconfig, because a worker's config does not record pki.directory.
func findClusterCAFile(m *slots.Machine) (string, error) {
	kubeconfig, err := clientcmd.LoadFromFile(m.Root.Path(config.KubeletKubeconfig))
	if err != nil {
		return "", fmt.Errorf("find the cluster CA: %w", err)
	}
	for _, entry := range kubeconfig.Clusters {
		if entry.CertificateAuthority != "" {
			return m.Root.Path(entry.CertificateAuthority), nil
		}
	}
	return "", errors.New(config.KubeletKubeconfig + " has no certificate-authority")
}
