//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

const (
	clockDay     = 24 * time.Hour
	clockCluster = `name: clock
kubernetes: 1.37.2
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: w1, role: worker, address: 192.0.2.21/24}
`
)

func TestClock(t *testing.T) {
	t.Run("LateBootAndRotation", testLateBoot)
	t.Run("SlowNodeAndThreeYears", testThreeYears)
}

// testLateBoot boots user data that was built 400 days ago. Containers share the host's clock.
func testLateBoot(t *testing.T) {
	c := newContainers(t, clockCluster)
	c.Must(errors.Join(os.Remove(filepath.Join(c.Dir, "secrets.yaml")), os.Remove(filepath.Join(c.Dir, "kubekiln.lock")), os.RemoveAll(c.Out)))
	oldProject, err := project.Open(c.File, "", time.Now().Add(-400*clockDay))
	c.Must(err)
	if buildOutput := c.RunKubekiln("build", c.File); !strings.Contains(buildOutput, "admin credential EXPIRED") {
		t.Fatalf("the build is not 400 days old:\n%s", buildOutput)
	}
	c.RunKubekiln("certs", "renew", c.File, "--admin")
	kubeconfig, err := c.OpenProject().AdminKubeconfig(c.api.Server())
	c.Must(errors.Join(err, os.WriteFile(c.Kubeconfig, kubeconfig, 0o600)))
	c.api, err = kube.Open(c.Kubeconfig)
	c.Must(err)

	cp1 := c.Boot("cp1")
	w1 := c.Boot("w1")
	c.WaitReady(2)
	c.WaitPods()
	nspawn.PowerOff(w1)

	oldUserData := testutil.ReadFile(t, cp1.Config)
	oldToken := oldProject.Secrets.Token("worker")
	c.waitForTokenState("the first token to work", oldToken, true)
	c.Logf("%s", c.RunKubekiln("token", "rotate", c.File))
	newToken := c.OpenProject().Secrets.Token("worker")
	c.waitForTokenState("the new token to work", newToken, true)
	c.waitForTokenState("the old token to be rejected", oldToken, false)

	nspawn.PowerOff(cp1)
	cp1.Config = testutil.WriteFile(t, filepath.Join(c.Dir, "old.ign"), oldUserData, 0o600)
	cp1.Start()
	c.Expect(cp1, testutil.EventPattern(console.AddonsSuperseded))
	c.waitForTokenState("the new token to remain valid", newToken, true)
	if _, err := c.API().Secrets(metav1.NamespaceSystem).Get(c.Ctx, "bootstrap-token-"+oldToken.ID); !apierrors.IsNotFound(err) {
		t.Errorf("the old user data recreated its token: %v", err)
	}
	c.waitForTokenState("the old token to remain rejected", oldToken, false)
}

func (c *testCluster) waitForTokenState(description string, token pki.Token, accepted bool) {
	c.t.Helper()
	config := rest.AnonymousClientConfig(c.API().Config())
	config.BearerToken = token.Value()
	client, err := kube.New(config)
	c.Must(err)
	c.WaitUntil(description, func() error {
		_, err := client.CSRs().List(c.Ctx)
		if accepted && err == nil || !accepted && apierrors.IsUnauthorized(err) {
			return nil
		}
		return fmt.Errorf("a request with the token returned: %w", err)
	})
}

// remoteShellUnit has each guest run the shell lines that the test sends it.
const remoteShellUnit = `
machine:
  units:
    - name: remote-shell.service
      enabled: true
      content: |
        [Unit]
        StartLimitIntervalSec=0
        [Service]
        ExecStart=/bin/bash -c 'exec bash </dev/tcp/192.0.2.50/7'
        Restart=always
        RestartSec=5
`

// testThreeYears advances the clock in steps just under a certificate's lifetime, so that each must be renewed at every step.
func testThreeYears(t *testing.T) {
	c := newCluster(t, clockCluster+remoteShellUnit)
	c.Timeout = 20 * time.Minute
	shellListener := c.Listen("192.0.2.50:7")
	slow := c.AddVM("w1")
	slow.Disks, slow.Clock = append(slow.Disks, c.CopyDisk(slow, c.WriteImage("w1", "qcow2"))), time.Now().Add(-12*time.Hour)
	c.Boot("cp1")
	c.Start(slow)
	c.WaitReady(2)
	c.WaitUntil("w1 to report with its slow clock", func() error { return c.checkHeartbeat("w1", time.Now().Add(-12*time.Hour)) })
	c.WaitUntil("w1 to have both certificates", func() error { return c.checkRenewedSince(time.Time{}) })

	guests := make([]net.Conn, 2)
	for i := range guests {
		var err error
		guests[i], err = shellListener.Accept()
		c.Must(err)
		defer guests[i].Close()
	}
	for _, days := range []time.Duration{330, 660, 990, 1320} {
		now := func() time.Time { return time.Now().Add(days * clockDay) }
		c.Logf("stepping to %s", now().Format(time.DateOnly))
		for _, guest := range guests {
			_, err := fmt.Fprintf(guest, "date -s @%d\n", now().Unix())
			c.Must(err)
		}
		c.useClock(now)
		// At the third step this requires a restart, after which no open connection can hide an expired credential.
		c.WaitUntil("the API server's loopback certificate to be valid for 120 more days", func() error {
			return c.checkLoopbackValidUntil(now().Add(120 * clockDay))
		})
		for _, node := range []string{"cp1", "w1"} {
			c.WaitUntil(node+" to report", func() error { return c.checkHeartbeat(node, now()) })
		}
		c.WaitUntil("the worker's kubelet to have renewed both certificates", func() error { return c.checkRenewedSince(now().Add(-time.Hour)) })
	}
	c.WaitReady(2)
	c.WaitPods()
	c.checkServices()
}

// useClock recreates the test's client for the guests' time: its certificate is valid from now(), and it
// accepts only a server certificate that is valid for at least 240 more days.
func (c *testCluster) useClock(now func() time.Time) {
	c.t.Helper()
	p := c.OpenProject()
	c.Must(p.Reissue(true, nil, now()))
	pair, err := p.Secrets.Issue("", pki.Admin)
	c.Must(err)
	admin, err := tls.X509KeyPair(pair.Cert, pair.Key)
	c.Must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.Secrets.CA(pki.ClusterCA).Cert)
	c.api, err = kube.New(&rest.Config{Host: c.API().Server(), Transport: &http.Transport{TLSClientConfig: &tls.Config{
		Certificates: []tls.Certificate{admin}, RootCAs: roots, Time: func() time.Time { return now().Add(240 * clockDay) },
	}}})
	c.Must(err)
}

func (c *testCluster) checkLoopbackValidUntil(until time.Time) error {
	ctx, cancel := context.WithTimeout(c.Ctx, 30*time.Second)
	defer cancel()
	dialer := tls.Dialer{Config: &tls.Config{ServerName: "apiserver-loopback-client", InsecureSkipVerify: true}}
	conn, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(c.API().Server(), "https://"))
	if err != nil {
		return err
	}
	defer conn.Close()
	if end := conn.(*tls.Conn).ConnectionState().PeerCertificates[0].NotAfter; end.Before(until) {
		return fmt.Errorf("the certificate expires at %s, before %s", end, until)
	}
	return nil
}

// checkHeartbeat checks that a node's last heartbeat is within an hour of now.
func (c *testCluster) checkHeartbeat(node string, now time.Time) error {
	lease, err := c.API().Leases(corev1.NamespaceNodeLease).Get(c.Ctx, node)
	if err == nil && now.Sub(lease.Spec.RenewTime.Time).Abs() > time.Hour {
		return fmt.Errorf("the last heartbeat was at %s, expected about %s", lease.Spec.RenewTime, now)
	}
	return err
}

func (c *testCluster) checkRenewedSince(since time.Time) error {
	requests, err := c.API().CSRs().List(c.Ctx)
	signers := map[string]bool{}
	for _, request := range requests {
		if certs, err := pki.ParseCertificates(request.Status.Certificate); err == nil && certs[0].NotBefore.After(since) {
			signers[request.Spec.SignerName] = true
		}
	}
	if err == nil && len(signers) < 2 {
		return fmt.Errorf("only the signers %v have issued a certificate, expected 2", signers)
	}
	return err
}

// checkServices has the API server call each kubelet, and each kube-proxy route a new NodePort to CoreDNS.
// That also requires the controller manager, which finds the endpoints.
func (c *testCluster) checkServices() {
	c.t.Helper()
	const port = 31000
	c.WaitUntil("a new Service", func() error {
		_, err := kube.For[corev1.Service](c.API(), "v1", metav1.NamespaceSystem, "services").Create(c.Ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "clock"},
			Spec: corev1.ServiceSpec{
				Type: corev1.ServiceTypeNodePort, Selector: map[string]string{"k8s-app": "kube-dns"},
				Ports: []corev1.ServicePort{{Port: 53, NodePort: port}},
			},
		})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	for _, n := range c.Spec.Nodes {
		c.WaitUntil("the kubelet and kube-proxy of "+n.Name, func() error {
			ctx, cancel := context.WithTimeout(c.Ctx, 10*time.Second)
			defer cancel()
			if _, err := c.API().Request(http.MethodGet, "/api/v1/nodes/"+n.Name+"/proxy/healthz").DoRaw(ctx); err != nil {
				return err
			}
			conn, err := c.Net.Dial(ctx, "tcp", net.JoinHostPort(n.Addresses[0].IP.String(), fmt.Sprint(port)))
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
}
