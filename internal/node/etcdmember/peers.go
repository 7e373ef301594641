package etcdmember

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/admission"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/pki"
)

type memberState string

const (
	// stateUnreachable means that the member returned no status.
	stateUnreachable memberState = ""
	stateBlank       memberState = "blank"
	// stateJoining is a blank member that has discovered a peer with data and may be about to join it.
	stateJoining memberState = "joining"
	stateHasData memberState = "data"
)

// memberStatus is the response that a member serves to its peers.
type memberStatus struct {
	Name  string      `json:"name"`
	State memberState `json:"state"`
	Nonce string      `json:"nonce"`
	// ConfigDigest is a digest of the settings that must match on all initial members.
	ConfigDigest string             `json:"config"`
	Bootstrap    *bootstrapDecision `json:"founding,omitzero"`
	// RejectionReason is the reason that a blank member does not take part in bootstrapping. Its State is then joining,
	// which also keeps a first member of an older release from bootstrapping.
	RejectionReason string `json:"refusal,omitzero"`
}

// peer is another member and its status.
type peer struct {
	config.Member
	status memberStatus
	// err is the error of the status request, if it failed.
	err error
}

const statusPath = "/v1/state"

func (m *member) publishState(diskState *bootstrapState, s memberState) {
	m.publishedStatus.Store(m.newStatus(diskState, s))
}

func (m *member) publishRejection(diskState *bootstrapState, rejection error) {
	status := m.newStatus(diskState, stateJoining)
	status.RejectionReason = rejection.Error()
	m.publishedStatus.Store(status)
}

func (m *member) newStatus(diskState *bootstrapState, s memberState) *memberStatus {
	digest := sha256.Sum256([]byte(strings.Join(append(m.formatMemberEntries(), m.getRestoreID()), "\n")))
	return &memberStatus{Name: m.self.Name, State: s, Nonce: diskState.Nonce, ConfigDigest: fmt.Sprintf("%x", digest), Bootstrap: diskState.Bootstrap}
}

func (m *member) startServer(tlsConfig *tls.Config) (io.Closer, error) {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(m.self.Addresses[0], config.EtcdBootstrapPort).String())
	if err != nil {
		return nil, fmt.Errorf("listen for etcd's other members: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+statusPath, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(m.publishedStatus.Load()) // The peer retries.
	})
	mux.Handle("POST "+admission.Path, m.admissions)
	m.maintainer.RegisterHandlers(mux)
	server := &http.Server{Handler: mux, ReadTimeout: requestTimeout, ErrorLog: log.New(io.Discard, "", 0)}
	go func() {
		if err := server.Serve(tls.NewListener(etcd.UpgradeListener{Listener: listener}, tlsConfig)); !errors.Is(err, http.ErrServerClosed) {
			// Without a listener this member would miss announcements. systemd restarts the service.
			log.Fatal(console.Sprintf(console.EtcdListenerFailed, "etcd: serve on %s: %v", listener.Addr(), err))
		}
	}()
	return server, nil
}

func (m *member) queryPeerOverTLS(ctx context.Context, p config.Member) (memberStatus, error) {
	var status memberStatus
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, etcd.FormatURL(p.Addresses[0], config.EtcdBootstrapPort)+statusPath, nil)
	if err != nil {
		return status, err
	}
	resp, err := m.client.Do(req)
	if err != nil {
		return status, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return status, errors.New(resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&status)
	return status, err
}

// newHTTPClient disables keep-alives, so that no request blocks on a connection to a machine that has lost power.
func newHTTPClient(tlsConfig *tls.Config) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true}}
}

// queryPeers requests the status of all other members concurrently.
func (m *member) queryPeers(ctx context.Context) []peer {
	others := m.listPeers()
	peers := make([]peer, len(others))
	var wg sync.WaitGroup
	for i, p := range others {
		peers[i].Member = p
		wg.Go(func() {
			switch status, err := m.queryPeer(ctx, p); {
			case err != nil:
				peers[i].err = err
			case status.Name == p.Name:
				peers[i].status = status
			case status.Name != "":
				peers[i].err = fmt.Errorf("the machine at that address is named %q", status.Name)
			}
		})
	}
	wg.Wait()
	return peers
}

// describeFailures returns a suffix for a console line with the error of each peer that has one.
func describeFailures(peers []peer) string {
	var text strings.Builder
	for _, p := range peers {
		if p.err != nil {
			fmt.Fprintf(&text, "; %s: %s", p.Name, etcdlog.DescribeError(p.err))
		}
	}
	return text.String()
}

// loadMutualTLSConfig returns a config for both clients and servers. It reloads the leaf certificate for each
// connection, because the certificate is renewed.
func loadMutualTLSConfig(dir, name string) (*tls.Config, error) {
	ca, err := os.ReadFile(filepath.Join(dir, string(pki.EtcdCA)+".crt"))
	if err != nil {
		return nil, fmt.Errorf("read etcd's CA: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("read etcd's CA: %s.crt in %s contains no certificate", pki.EtcdCA, dir)
	}
	loadCertificate := func() (*tls.Certificate, error) {
		leaf := filepath.Join(dir, name)
		pair, err := tls.LoadX509KeyPair(leaf+".crt", leaf+".key")
		return &pair, err
	}
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		RootCAs:              pool,
		ClientCAs:            pool,
		ClientAuth:           tls.RequireAndVerifyClientCert,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return loadCertificate() },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return loadCertificate() },
	}, nil
}
