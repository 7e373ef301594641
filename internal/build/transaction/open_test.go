package transaction

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

// openNewProject creates a one-node cluster in a new directory. settings is appended to its cluster file.
func openNewProject(t *testing.T, settings string) *project.Project {
	t.Helper()
	file := filepath.Join(t.TempDir(), "cluster.yaml")
	text := "name: demo\nkubernetes: 1.37.2\nnodes: [{name: cp1, role: control-plane, address: 192.0.2.11/24}]\n" + settings
	testutil.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	p, err := project.Open(file, "", time.Now())
	testutil.NoError(t, err)
	return p
}

func TestSharedCADoesNotIdentifyAnOutputDirectory(t *testing.T) {
	caDir, source, settings := t.TempDir(), openNewProject(t, ""), "pki:\n"
	for field, ca := range map[string]pki.CA{"ca": pki.ClusterCA, "etcdCA": pki.EtcdCA, "frontProxyCA": pki.FrontProxyCA} {
		stem, pair := filepath.Join(caDir, field), source.Secrets.CA(ca)
		testutil.NoError(t, errors.Join(os.WriteFile(stem+".crt", pair.Cert, 0o600), os.WriteFile(stem+".key", pair.Key, 0o600)))
		settings += "  " + field + ": {cert: '" + stem + ".crt', key: '" + stem + ".key'}\n"
	}
	owner, other, dir := openNewProject(t, settings), openNewProject(t, settings), t.TempDir()
	kubeconfig, err := owner.AdminKubeconfig("")
	testutil.NoError(t, err)
	serviceAccountKey, _ := owner.Secrets.ServiceAccountKey()
	tree, err := openOutput(t.Context(), owner, dir)
	testutil.NoError(t, err)
	testutil.NoError(t, errors.Join(tree.Directory(".", "1").Write(project.AdminKubeconfigFile, kubeconfig),
		tree.Directory("etc", "1").Write("sa.key", serviceAccountKey)))
	_, err = tree.Commit()
	tree.Close()
	testutil.NoError(t, err)

	recordFile := filepath.Join(dir, ".kubekiln", "written.json")
	record, err := os.ReadFile(recordFile)
	testutil.NoError(t, err)
	for _, clusterKey := range []string{`"cluster"`, `"unknown"`} {
		testutil.NoError(t, os.WriteFile(recordFile, bytes.Replace(record, []byte(`"cluster"`), []byte(clusterKey), 1), 0o600))
		if _, err := openOutput(t.Context(), other, dir); err == nil || !strings.Contains(err.Error(), "another cluster") {
			t.Fatalf("with the key %s, openOutput of the other cluster returned %v", clusterKey, err)
		}
		tree, err := openOutput(t.Context(), owner, dir)
		testutil.NoError(t, err)
		tree.Close()
	}
}
