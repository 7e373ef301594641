package secretsfile

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

func TestFileChangedSinceReadIsNotReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	text := "name: demo\nkubernetes: 1.37.2\nnodes: [{name: cp1, role: control-plane, address: 192.0.2.11/24}]\n"
	c := testutil.Must(cluster.Load(testutil.WriteFile(t, path, text, 0o600)))
	file := New(c, filepath.Join(c.Dir, "secrets.yaml"))
	testutil.NoError(t, file.Write(testutil.Must(pki.NewSecrets(c, time.Now()))))
	secrets, _, err := file.Read()
	testutil.NoError(t, err)

	testutil.WriteFile(t, file.path, "from git pull", 0o600)
	err = file.Write(secrets)
	if actual := testutil.ReadFile(t, file.path); err == nil || actual != "from git pull" {
		t.Errorf("Write returned %v and left %d bytes, expected an error and an unchanged file", err, len(actual))
	}
}
