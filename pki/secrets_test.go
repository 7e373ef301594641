package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"reflect"
	"regexp"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const day = 24 * time.Hour

var startTime = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)

// parseCluster returns a cluster with the node cp1. extraYAML is appended to the cluster file, directly after the list of nodes.
func parseCluster(extraYAML string) *cluster.Cluster {
	return testutil.Must(cluster.Parse("cluster.yaml", []byte(
		"name: test\nkubernetes: 1.37.2\nnodes:\n- {name: cp1, role: control-plane, address: 192.0.2.11/24}\n"+extraYAML)))
}

// reloadSecrets saves and loads the secrets, as two consecutive runs do.
func reloadSecrets(s *Secrets, c *cluster.Cluster, now time.Time) (next *Secrets, changed bool) {
	next = testutil.Must(ParseSecrets(testutil.Must(s.Marshal())))
	return next, testutil.Must(next.Update(c, now))
}

func issueAll(s *Secrets, c *cluster.Cluster, n *cluster.Node) map[string]KeyPair {
	pairs := map[string]KeyPair{}
	for _, l := range Leaves(c, n) {
		pairs[l.Name] = testutil.Must(s.Issue(n.Name, l))
	}
	return pairs
}

func parseCertificate(pair KeyPair) *x509.Certificate {
	return testutil.Must(tls.X509KeyPair(pair.Cert, pair.Key)).Leaf
}

func TestIssueIsDeterministicAcrossRuns(t *testing.T) {
	for _, algorithm := range []string{"ecdsa-p256", "rsa-2048"} {
		settings := "pki: {algorithm: " + algorithm + "}"
		c := parseCluster(settings)
		s := testutil.Must(NewSecrets(c, startTime))
		first := issueAll(s, c, &c.Nodes[0])
		if _, changed := reloadSecrets(s, c, startTime.Add(day)); changed {
			t.Errorf("%s: the secrets changed with the time", algorithm)
		}

		later, withWorker := startTime.Add(400*day), parseCluster("- {name: w1}\n"+settings)
		s, _ = reloadSecrets(s, withWorker, later)
		if !reflect.DeepEqual(first, issueAll(s, withWorker, &withWorker.Nodes[0])) {
			t.Errorf("%s: adding a worker changed the certificates of cp1", algorithm)
		}
		join := parseCertificate(issueAll(s, withWorker, &withWorker.Nodes[1])[Join])
		if !join.NotBefore.Equal(later.Add(-day)) || !join.NotAfter.Equal(s.CAExpiry(ClusterCA)) {
			t.Errorf("%s: the new worker's certificate is valid from %s to %s", algorithm, join.NotBefore, join.NotAfter)
		}
		if s.Generation() != 1 {
			t.Errorf("%s: got generation %d, expected 1", algorithm, s.Generation())
		}
	}
}

func TestLeavesTolerateClockSkewAndHaveUniqueKeysAndSerials(t *testing.T) {
	c := parseCluster("- {name: cp2, role: control-plane, address: 192.0.2.12/24}\n- {name: cp3, role: control-plane, address: 192.0.2.13/24}")
	s := testutil.Must(NewSecrets(c, startTime))
	seen := map[string]bool{}
	for iteration := range 2 {
		for i, n := range c.Nodes {
			for _, l := range Leaves(c, &c.Nodes[i]) {
				pair := testutil.Must(s.Issue(n.Name, l))
				if _, err := verifyLeaf(parseCertificate(s.CA(l.CA)), pair.Cert, l, startTime.Add(-23*time.Hour)); err != nil {
					t.Errorf("%s of %s: %v", l.Name, n.Name, err)
				}
				for _, unique := range []string{string(pair.Key), parseCertificate(pair).SerialNumber.String()} {
					if seen[unique] {
						t.Errorf("iteration %d: %s of %s reuses a key or serial number", iteration, l.Name, n.Name)
					}
					seen[unique] = true
				}
			}
		}
		testutil.NoError(t, s.Reissue(c, []string{"cp1", "cp2", "cp3"}, startTime))
	}
}

func TestGenerationIncrementsWhenTokensChange(t *testing.T) {
	s := testutil.Must(NewSecrets(parseCluster(""), startTime))
	for i, step := range []struct {
		settings   string
		generation int
		expires    time.Time
	}{
		{"", 1, time.Time{}},
		{"roles: {gpu: {}}", 2, time.Time{}},
		{"", 3, time.Time{}},
		{"bootstrapToken: {ttl: 24h}", 4, startTime.Add(4 * day)},
		{"bootstrapToken: {ttl: 24h}", 4, startTime.Add(4 * day)},
		{"bootstrapToken: {ttl: 24h, value: chosen.k2v8x4q7m1z5w9r3}", 5, startTime.Add(6 * day)},
	} {
		s, _ = reloadSecrets(s, parseCluster(step.settings), startTime.Add(time.Duration(i)*day))
		if actual := s.Token("worker").Expires; s.Generation() != step.generation || !actual.Equal(step.expires) {
			t.Errorf("step %d: got generation %d and expiry %s, expected %d and %s", i, s.Generation(), actual, step.generation, step.expires)
		}
	}
	if actual := s.Token("worker").Value(); actual != "chosen.k2v8x4q7m1z5w9r3" {
		t.Errorf("got token %s, expected bootstrapToken.value", actual)
	}
}

func TestAlgorithmCannotChange(t *testing.T) {
	if _, err := testutil.Must(NewSecrets(parseCluster(""), startTime)).Update(parseCluster("pki: {algorithm: rsa-2048}"), startTime); err == nil {
		t.Error("Update accepted a changed algorithm, expected an error")
	}
}

func TestParseSecretsRejectsTruncationAndCorruptKeys(t *testing.T) {
	s := testutil.Must(NewSecrets(parseCluster(""), startTime))
	valid := bytes.TrimSpace(testutil.Must(s.Marshal()))
	rapid.Check(t, func(t *rapid.T) {
		offset := rapid.IntRange(0, len(valid)-1).Draw(t, "offset")
		if _, err := ParseSecrets(valid[:offset]); err == nil {
			t.Fatal("ParseSecrets accepted a truncated file")
		}
		corrupted := bytes.Clone(valid)
		corrupted[offset] = rapid.Byte().Draw(t, "byte")
		if read, err := ParseSecrets(corrupted); err == nil && !reflect.DeepEqual(read.file.Keys, s.file.Keys) {
			t.Fatal("ParseSecrets accepted modified keys")
		}
	})
}

func TestChecksumCoversTokensAndGeneration(t *testing.T) {
	s := testutil.Must(NewSecrets(parseCluster("bootstrapToken: {ttl: 24h}"), startTime))
	valid, token := testutil.Must(s.Marshal()), s.Token("worker")
	for original, replacement := range map[string]string{
		token.ID:        "abcdef",
		token.Secret:    "abcdefghijklmnop",
		"  worker:":     "  gpu:",
		"ttl: 24h":      "ttl: 25h",
		"expires: 2027": "expires: 2037",
		"generation: 1": "generation: 7",
	} {
		if _, err := ParseSecrets(bytes.Replace(valid, []byte(original), []byte(replacement), 1)); err == nil {
			t.Errorf("ParseSecrets accepted a file modified to %q", replacement)
		}
	}
}

func TestFileWithoutTokensChecksumIsRead(t *testing.T) {
	c := parseCluster("")
	s := testutil.Must(NewSecrets(c, startTime))
	data := regexp.MustCompile(`(?m)^tokensChecksum: .*\n`).ReplaceAll(testutil.Must(s.Marshal()), nil)
	parsed := testutil.Must(ParseSecrets(data))
	if testutil.Must(parsed.Update(c, startTime)) || parsed.ID() != s.ID() || parsed.Token("worker") != s.Token("worker") {
		t.Error("the secrets changed")
	}
	if !bytes.Equal(testutil.Must(parsed.Marshal()), testutil.Must(s.Marshal())) {
		t.Error("Marshal did not add tokensChecksum")
	}
}

func FuzzParseSecrets(f *testing.F) {
	c := parseCluster("")
	f.Add(testutil.Must(testutil.Must(NewSecrets(c, startTime)).Marshal()))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := ParseSecrets(data)
		if err != nil {
			return
		}
		if _, err := s.Update(c, startTime); err != nil {
			t.Fatal(err)
		}
		parseCertificate(testutil.Must(s.Issue("", Admin)))
	})
}
