package certs

import (
	"crypto/tls"
	"slices"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

func TestIssuesOnlyMissingOrExpiringCertificates(t *testing.T) {
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	c := &cluster.Cluster{PKI: cluster.PKI{Algorithm: cluster.ECDSAP256}}
	secrets, err := pki.NewSecrets(c, start)
	testutil.NoError(t, err)
	root := host.Root(t.TempDir())
	testutil.NoError(t, writeKeyPair(root, "/pki/ca", secrets.CA(pki.ClusterCA), machine.Owner{}))
	credentials := &config.Credentials{Directory: "/pki", Algorithm: c.PKI.Algorithm, Leaves: []config.Leaf{
		{Leaf: pki.Leaf{Name: "orphan", CA: pki.EtcdCA, CommonName: "orphan", Client: true}},
		{Leaf: pki.Leaf{Name: "sub/user", CA: pki.ClusterCA, CommonName: "user", Client: true}},
	}}
	for _, step := range []struct {
		days     int
		expected []string
	}{{0, []string{"sub/user"}}, {100, nil}, {300, []string{"sub/user"}}, {301, nil}, {1100, []string{"sub/user"}}} {
		now := start.AddDate(0, 0, step.days)
		issued, err := IssueDue(root, credentials, now)
		if err == nil || !slices.Equal(issued, step.expected) {
			t.Fatalf("day %d: issued %v with error %v, expected %v and an error for the missing CA", step.days, issued, err, step.expected)
		}
		pair, err := tls.LoadX509KeyPair(root.Path("/pki/sub/user.crt"), root.Path("/pki/sub/user.key"))
		if err != nil || now.After(pair.Leaf.NotAfter) {
			t.Fatalf("day %d: the certificate is unusable: %v", step.days, err)
		}
	}
}
