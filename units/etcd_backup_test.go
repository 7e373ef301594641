package units

import (
	"crypto/sha256"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

func TestLocalSnapshotIsEmbeddedOnlyInEtcdMembers(t *testing.T) {
	sum := sha256.Sum256([]byte("database"))
	snapshot := "database" + string(sum[:])
	text := "controlPlane: {etcd: {restoreFrom: saved.db, restoreDate: 2027-01-08}}" + dedicatedEtcd
	g := newTestGenerator(t, text, "saved.db", snapshot)
	for name, expected := range map[string]string{"e1": snapshot, "cp1": "", "w1": ""} {
		if actual, _ := generateMachine(t, g, name).getContent(restoreFile); actual != expected {
			t.Errorf("%s: got snapshot %q, expected %q", name, actual, expected)
		}
	}

	_, err := newTestGenerator(t, text, "saved.db", snapshot[1:]).BuildRole("etcd")
	if err == nil || !strings.Contains(err.Error(), "controlPlane.etcd.restoreFrom: ") || !strings.Contains(err.Error(), "corrupt") {
		t.Errorf("got error %v, expected a corrupt snapshot error for restoreFrom", err)
	}
}

func TestExpiredRestoreRequestStillBuilds(t *testing.T) {
	g := newTestGenerator(t, "controlPlane: {etcd: {restoreFrom: 'https://backup.example.com/a.db', restoreDate: 2001-02-03}}"+threeNodes)
	if text, _ := generateMachine(t, g, "cp1").getContent(config.Path); !strings.Contains(text, `"2001-02-03T00:00:00Z"`) {
		t.Errorf("restoreDate is missing from the node config:\n%s", text)
	}
}

func TestSignedUploadURLMakesNodeConfigPrivate(t *testing.T) {
	for url, expected := range map[string]bool{
		"https://backup.example.com/": false, "https://backup.example.com/?sig=1": true, "https://me:word@backup.example.com/": true,
	} {
		for _, f := range generateMachine(t, newTestGenerator(t, "controlPlane: {etcd: {snapshots: {uploadURL: '"+url+"'}}}"+threeNodes), "cp1").Files {
			if f.Path == config.Path && f.IsSecret() != expected {
				t.Errorf("uploadURL %s: got node config mode %o, expected private = %t", url, f.Mode, expected)
			}
		}
	}
}
