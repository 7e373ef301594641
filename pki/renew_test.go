package pki

import (
	"bytes"
	"path/filepath"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestRenew(t *testing.T) {
	c, dir := parseCluster(""), t.TempDir()
	s := testutil.Must(NewSecrets(c, startTime))
	writePair := func(name string, pair KeyPair) {
		name = filepath.Join(dir, name)
		testutil.WriteFile(t, name+".crt", pair.Cert, 0o600)
		testutil.WriteFile(t, name+".key", pair.Key, 0o600)
	}
	writePair(string(ClusterCA), s.CA(ClusterCA))
	leaf, pairs := Leaves(c, &c.Nodes[0])[0], issueAll(s, c, &c.Nodes[0])
	built := pairs[leaf.Name]
	for name, test := range map[string]struct {
		files KeyPair
		age   time.Duration
		due   bool
	}{
		"new":             {built, 0, false},
		"slow clock":      {built, -12 * time.Hour, false},
		"before renewal":  {built, 240 * day, false},
		"after renewal":   {built, 245 * day, true},
		"expired":         {built, 400 * day, true},
		"empty":           {KeyPair{}, 0, true},
		"another key":     {KeyPair{built.Cert, pairs[Scheduler].Key}, 0, true},
		"other addresses": {testutil.Must(s.Issue("cp1", leaf.withServerAuth([]string{"192.0.2.99"}))), 0, true},
	} {
		writePair(leaf.Name, test.files)
		now := startTime.Add(test.age)
		pair, due, err := Renew(dir, cluster.ECDSAP256, leaf, now)
		if err != nil || due != test.due {
			t.Fatalf("%s: got due = %v and error %v, expected due = %v", name, due, err, test.due)
		}
		if due && !parseCertificate(pair).NotAfter.Equal(now.Add(LeafLifetime)) {
			t.Errorf("%s: got NotAfter %s, expected %s", name, parseCertificate(pair).NotAfter, now.Add(LeafLifetime))
		}
		if test.files.Key != nil && !bytes.Equal(pair.Key, test.files.Key) {
			t.Errorf("%s: the key was replaced", name)
		}
		writePair(leaf.Name, pair)
		if _, due, _ := Renew(dir, cluster.ECDSAP256, leaf, now); due {
			t.Errorf("%s: renewal is still due after writing the new pair", name)
		}
	}

	end := s.CAExpiry(ClusterCA)
	last, _, _ := Renew(dir, cluster.ECDSAP256, leaf, end.Add(-10*day))
	writePair(leaf.Name, last)
	if _, due, _ := Renew(dir, cluster.ECDSAP256, leaf, end.Add(-day)); due || !parseCertificate(last).NotAfter.Equal(end) {
		t.Error("a leaf must expire with its CA, and then not be renewed again")
	}
	if _, _, err := Renew(dir, cluster.ECDSAP256, leaf, startTime.Add(-2*day)); err == nil {
		t.Error("Renew succeeded before the CA's NotBefore, expected an error")
	}
}
