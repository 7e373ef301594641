package slotupdate

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/pki"
)

// TLSFlag makes SlotCommand run a TLS session over its standard input and output, with the workstation as the server.
// The node sends an Identity, and then serves one Request. A party that relays or records the stream cannot read it.
const TLSFlag = "tls"

// Identity is a node's first message in a session.
type Identity struct {
	// Release is the release that a member runs. Its credential is the CA key with which it signed the handshake.
	Release *Release `json:"release,omitzero"`
	// Config is the Ignition config of a worker's running slot, which contains its credential.
	Config []byte `json:"config,omitzero"`
}

// Session is the workstation's end of a TLS session. Nothing in it has been verified.
type Session struct {
	io.ReadWriter
	Identity Identity
	// PeerCertificates is empty, or starts with a certificate whose private key the node has.
	PeerCertificates []*x509.Certificate
}

// AcceptSession performs the workstation's side of the handshake with the admin's certificate, and reads the node's Identity.
func AcceptSession(stream io.ReadWriter, admin pki.KeyPair) (*Session, error) {
	certificate, err := tls.X509KeyPair(admin.Cert, admin.Key)
	if err != nil {
		return nil, fmt.Errorf("load the admin's certificate: %w", err)
	}
	conn := tls.Server(NewStreamConn(stream, stream), &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate},
		ClientAuth: tls.RequestClientCert, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	})
	session := &Session{ReadWriter: conn}
	if err := json.NewDecoder(io.LimitReader(conn, slot.MaxInMemorySize)).Decode(&session.Identity); err != nil {
		return nil, fmt.Errorf("read the node's identity: %w", err)
	}
	session.PeerCertificates = conn.ConnectionState().PeerCertificates
	return session, nil
}

// NewStreamConn adapts a command's standard input and output to net.Conn. The caller closes them and sets the timeout.
func NewStreamConn(input io.Reader, output io.Writer) net.Conn { return streamConn{input, output} }

type streamConn struct {
	io.Reader
	io.Writer
}

func (streamConn) Close() error                     { return nil }
func (streamConn) LocalAddr() net.Addr              { return &net.UnixAddr{} }
func (streamConn) RemoteAddr() net.Addr             { return &net.UnixAddr{} }
func (streamConn) SetDeadline(time.Time) error      { return nil }
func (streamConn) SetReadDeadline(time.Time) error  { return nil }
func (streamConn) SetWriteDeadline(time.Time) error { return nil }

// GetMemberCA returns the CA whose key is the credential of a role. ok is false for a worker role.
func GetMemberCA(role string) (ca pki.CA, ok bool) {
	ca, ok = map[string]pki.CA{cluster.RoleControlPlane: pki.ClusterCA, cluster.RoleEtcd: pki.EtcdCA}[role]
	return ca, ok
}
