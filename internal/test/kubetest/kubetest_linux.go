// Package kubetest provides tests with a real etcd and API server on loopback, with kubekiln's own PKI.
package kubetest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

const clusterFile = `name: test
kubernetes: 1.37.2
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
`

// API is a running API server. It has no controllers, unless a test starts them.
type API struct {
	// Client and the kubeconfig file at Kubeconfig have cluster-admin permissions.
	*kube.Client
	Kubeconfig string
	// Cluster has one control plane, cp1 at 192.0.2.11.
	Cluster *cluster.Cluster
	PKI     *pki.Secrets

	t   testing.TB
	dir host.Root
	url string
}

// Start starts etcd and the API server, passes flags to the latter, and stops both when the test ends.
func Start(t testing.TB, flags ...string) *API {
	t.Helper()
	a := &API{t: t, dir: host.Root(t.TempDir())}
	var err error
	a.Cluster, err = cluster.Parse("cluster.yaml", []byte(clusterFile))
	testutil.NoError(a.t, err)
	a.PKI, err = pki.NewSecrets(a.Cluster, time.Now())
	testutil.NoError(a.t, err)
	a.writeKeyPair(string(pki.ClusterCA), a.PKI.CA(pki.ClusterCA))
	private, _ := a.PKI.ServiceAccountKey()
	a.writeKeyPair("sa", pki.KeyPair{Key: private})
	for _, leaf := range pki.Leaves(a.Cluster, &a.Cluster.Nodes[0]) {
		pair, err := a.PKI.Issue("cp1", leaf)
		testutil.NoError(a.t, err)
		a.writeKeyPair(leaf.Name, pair)
	}

	etcd, port := "http://127.0.0.1:"+a.findFreePort(), a.findFreePort()
	a.url = "https://127.0.0.1:" + port
	a.StartProcess("etcd", "--data-dir=etcd-data", "--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=100",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:0")
	// The flag accumulates, so the default would hide a list that omits NodeRestriction.
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--enable-admission-plugins=") }) {
		flags = append(slices.Clip(flags), "--enable-admission-plugins=NodeRestriction")
	}
	a.StartProcess("kube-apiserver", append([]string{
		"--etcd-servers=" + etcd, "--bind-address=127.0.0.1", "--secure-port=" + port,
		"--advertise-address=192.0.2.11", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/12",
		"--tls-cert-file=apiserver.crt", "--tls-private-key-file=apiserver.key", "--client-ca-file=ca.crt",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=sa.key",
		"--service-account-signing-key-file=sa.key", "--authorization-mode=Node,RBAC",
		"--enable-bootstrap-token-auth", "--allow-privileged",
	}, flags...)...)
	a.Kubeconfig = a.dir.Path("admin.conf")
	testutil.NoError(a.t, a.dir.WriteText("admin.conf", string(a.MarshalKubeconfig(pki.Kubeconfig{
		CertFile: a.dir.Path(pki.SuperAdmin + ".crt"), KeyFile: a.dir.Path(pki.SuperAdmin + ".key"),
	}))))
	a.Client, err = kube.Open(a.Kubeconfig)
	testutil.NoError(a.t, err)
	a.WaitUntil("the API server to be ready", func() error { return a.CheckReady(t.Context()) })
	return a
}

// MarshalKubeconfig returns a kubeconfig for this server with the given credential.
func (a *API) MarshalKubeconfig(credential pki.Kubeconfig) []byte {
	credential.Cluster, credential.User = "test", "test"
	credential.Server, credential.CA = a.url, a.PKI.CA(pki.ClusterCA).Cert
	data, err := credential.Marshal()
	testutil.NoError(a.t, err)
	return data
}

// NewClient returns a client with the given credential.
func (a *API) NewClient(credential pki.Kubeconfig) *kube.Client {
	client, err := kube.FromKubeconfig(a.MarshalKubeconfig(credential))
	testutil.NoError(a.t, err)
	return client
}

// IssueCertificate issues a client certificate from the cluster's CA.
func (a *API) IssueCertificate(user string, groups ...string) pki.KeyPair {
	pair, err := a.PKI.Issue("cp1", pki.Leaf{Name: user, CA: pki.ClusterCA, CommonName: user, Organizations: groups, Client: true})
	testutil.NoError(a.t, err)
	return pair
}

// StartProcess starts an upstream binary from binaries.Dir in the directory that contains the PKI and admin.conf. The process
// is killed when the test ends.
func (a *API) StartProcess(binary string, args ...string) {
	a.t.Helper()
	log, err := os.Create(a.dir.Path(binary + ".log"))
	testutil.NoError(a.t, err)
	cmd := exec.Command(filepath.Join(binaries.Dir(a.t), binary), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = string(a.dir), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testutil.NoError(a.t, cmd.Start())
	a.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); a.t.Failed() {
			a.t.Logf("the log of %s ends with:\n%s", binary, text[max(0, len(text)-1500):])
		}
	})
}

// WaitUntil polls check until it returns nil, and fails the test after a timeout of two minutes.
func (a *API) WaitUntil(subject string, check func() error) {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), 2*time.Minute)
	defer cancel()
	if err := (retry.Policy{Backoff: retry.Constant(50 * time.Millisecond)}).Do(ctx, check); err != nil {
		a.t.Fatalf("wait for %s: %v", subject, err)
	}
}

func (a *API) writeKeyPair(name string, pair pki.KeyPair) {
	testutil.NoError(a.t, a.dir.Write(machine.File{Path: name + ".crt", Content: pair.Cert, Mode: 0o600}))
	testutil.NoError(a.t, a.dir.Write(machine.File{Path: name + ".key", Content: pair.Key, Mode: 0o600}))
}

func (a *API) findFreePort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.NoError(a.t, err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}
