package pki

import (
	"bytes"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestClusterIDSurvivesRenameAndKeyRotation(t *testing.T) {
	c := parseCluster("")
	original, other := testutil.Must(NewSecrets(c, startTime)), testutil.Must(NewSecrets(c, startTime))
	if original.ClusterID() == other.ClusterID() {
		t.Fatal("two clusters with one name have the same ID")
	}
	c.Name = "renamed"
	if reopened, changed := reloadSecrets(original, c, startTime); changed || reopened.ClusterID() != original.ClusterID() {
		t.Errorf("after a rename: secrets changed = %t, ID %s, expected %s", changed, reopened.ClusterID(), original.ClusterID())
	}
	file := other.file
	file.Keys.Seed = original.file.Keys.Seed
	if rotated := testutil.Must(decodeSecrets(file)); rotated.Fingerprint() == original.Fingerprint() || rotated.ClusterID() != original.ClusterID() {
		t.Errorf("with new CAs and keys: ID %s, expected %s", rotated.ClusterID(), original.ClusterID())
	}
}

// Installed disks store the ID, so its derivation must never change.
func TestClusterIDDerivationIsStable(t *testing.T) {
	const expected = "1fe2bafad4d157478fabfae76d37a3a9"
	if id := (&Secrets{seed: bytes.Repeat([]byte("a"), secretSize)}).ClusterID(); id != expected {
		t.Errorf("got %s, expected %s", id, expected)
	}
}

func TestParseFingerprintMatchesSecrets(t *testing.T) {
	s := testutil.Must(NewSecrets(parseCluster(""), startTime))
	if parsed := testutil.Must(ParseFingerprint(s.CA(ClusterCA).Cert)); parsed != s.Fingerprint() {
		t.Errorf("got %s, expected %s", parsed, s.Fingerprint())
	}
	if _, err := ParseFingerprint([]byte("not PEM")); err == nil {
		t.Error("text without a certificate has a fingerprint")
	}
}
