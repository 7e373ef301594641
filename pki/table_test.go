package pki

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestAPICertificateCoversEveryEndpoint(t *testing.T) {
	for settings, hosts := range map[string]string{
		"":                         "cp1 192.0.2.11 localhost 127.0.0.1 ::1 10.96.0.1 kubernetes.default.svc.cluster.local " + cluster.APIHostName,
		"vip: 192.0.2.10":          "192.0.2.10",
		"endpoint: lb.example.com": "lb.example.com",
		"network: {services: 10.152.184.0/24, domain: k.example}":         "10.152.184.1 kubernetes.default.svc.k.example",
		"controlPlane: {apiServer: {sans: [192.0.2.5, api.example.com]}}": "192.0.2.5 api.example.com",
	} {
		c := parseCluster(settings)
		cert := parseCertificate(issueAll(testutil.Must(NewSecrets(c, startTime)), c, &c.Nodes[0])[APIServer])
		for _, host := range strings.Fields(hosts) {
			if err := cert.VerifyHostname(host); err != nil {
				t.Errorf("%s: %v", settings, err)
			}
		}
	}
}

func TestOnlyEtcdMembersAndClientsGetEtcdLeaves(t *testing.T) {
	stacked, dedicated, external := parseCluster("- {name: w1}"), parseCluster("- {name: e1, role: etcd, address: 192.0.2.31/24}"), parseCluster("")
	external.ControlPlane.Etcd.External = &cluster.ExternalEtcd{}
	member := []string{EtcdServer, EtcdPeer, EtcdHealthcheckClient}
	for _, test := range []struct {
		c        *cluster.Cluster
		node     int
		expected []string
	}{
		{stacked, 0, append([]string{APIServerEtcdClient}, member...)},
		{stacked, 1, nil},
		{dedicated, 0, []string{APIServerEtcdClient}},
		{dedicated, 1, member},
		{external, 0, nil},
	} {
		n := &test.c.Nodes[test.node]
		var actual []string
		for _, l := range Leaves(test.c, n) {
			if l.CA == EtcdCA {
				actual = append(actual, l.Name)
			} else if n.Role != cluster.RoleControlPlane && l.Name != Join {
				t.Errorf("node %s has the unexpected leaf %s", n.Name, l.Name)
			}
		}
		if !slices.Equal(actual, test.expected) {
			t.Errorf("node %s: got etcd leaves %v, expected %v", n.Name, actual, test.expected)
		}
	}
}
