//go:build lab && linux

package kube_test

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/connrotation"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

func TestClient(t *testing.T) {
	api := kubetest.Start(t)
	t.Run("watch survives an outage", func(t *testing.T) { testWatchSurvivesOutage(t, api) })
	t.Run("reloads a renewed certificate", func(t *testing.T) { testReloadsRenewedCertificate(t, api) })
}

func testWatchSurvivesOutage(t *testing.T, api *kubetest.API) {
	var down atomic.Bool
	dialer := connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if down.Load() {
			return nil, errors.New("the network is down")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	})
	config := api.Config()
	config.Dial = dialer.DialContext
	client, err := kube.New(config)
	testutil.NoError(t, err)

	createNode := func(name, color string) {
		_, err := api.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"color": color}}})
		testutil.NoError(t, err)
	}
	watchCache := client.Nodes().WithLabels("color=red").StartWatch(t.Context())
	waitForCachedNodes := func(expected ...string) {
		testutil.NoError(t, watchCache.WaitUntil(t.Context(), func(nodes []*corev1.Node) bool {
			return slices.EqualFunc(nodes, expected, func(n *corev1.Node, name string) bool { return n.Name == name })
		}))
	}
	waitForCachedNodes()
	createNode("b", "red")
	createNode("x", "blue")
	createNode("a", "red")
	waitForCachedNodes("a", "b")

	down.Store(true)
	dialer.CloseAll()
	api.WaitUntil("the watch cache to report that it is stale", func() error {
		if nodes, _, err := watchCache.Snapshot(); err == nil || len(nodes) != 2 {
			return errors.New("expected an error and the 2 cached Nodes")
		}
		return nil
	})
	testutil.NoError(t, api.Nodes().Delete(t.Context(), "a"))
	createNode("c", "red")
	down.Store(false)
	waitForCachedNodes("b", "c")
	testutil.NoError(t, api.Nodes().Delete(t.Context(), "b"))
	waitForCachedNodes("c")
}

func testReloadsRenewedCertificate(t *testing.T, api *kubetest.API) {
	dir := t.TempDir()
	files := pki.Kubeconfig{CertFile: filepath.Join(dir, "user.crt"), KeyFile: filepath.Join(dir, "user.key")}
	writeKeyPair := func(pair pki.KeyPair) {
		testutil.WriteFile(t, files.CertFile, pair.Cert, 0o600)
		testutil.WriteFile(t, files.KeyFile, pair.Key, 0o600)
	}
	// A client sends only a certificate of the CA that the server names, so the rejected one is a server-only
	// certificate of that CA.
	rejected, err := api.PKI.Issue("cp1", pki.Leaf{Name: "server", CA: pki.ClusterCA, CommonName: "root", Server: true})
	testutil.NoError(t, err)
	writeKeyPair(rejected)
	client := api.NewClient(files)
	if _, err := client.Nodes().List(t.Context()); !apierrors.IsUnauthorized(err) {
		t.Fatalf("with a server-only certificate: got %v, expected Unauthorized", err)
	}
	writeKeyPair(api.IssueCertificate("root", "system:masters"))
	api.WaitUntil("the new certificate", func() error {
		_, err := client.Nodes().List(t.Context())
		return err
	})
}
