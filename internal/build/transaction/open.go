package transaction

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/pki"
)

// openOutput opens the output directory dir for the cluster of p. It fails if dir contains another cluster's
// output, or if p.CheckTokens fails given the rotations that dir has recorded.
func openOutput(ctx context.Context, p *project.Project, dir string) (*outputdir.Tree, error) {
	tree, err := outputdir.Open(ctx, dir)
	if err != nil {
		return nil, err
	}
	if tree.Cluster().ID == p.Secrets.ClusterID() {
		p.AddRotatedTokens(tree.Cluster().RotatedTokens...)
	} else {
		err = checkNoForeignOutput(p, tree, dir)
	}
	if err == nil {
		err = p.CheckTokens()
	}
	if err != nil {
		tree.Close()
		return nil, err
	}
	tree.SetCluster(outputdir.Cluster{ID: p.Secrets.ClusterID(), Name: p.Cluster.Name, RotatedTokens: p.RotatedTokens()})
	return tree, nil
}

// checkNoForeignOutput accepts a tree that has no files left, or whose record names no cluster and
// whose files contain this cluster's keys.
func checkNoForeignOutput(p *project.Project, tree *outputdir.Tree, dir string) error {
	files, recorded := tree.ListFiles(), tree.Cluster()
	if len(files) == 0 || recorded.ID == "" && slices.ContainsFunc(files, func(name string) bool { return containsClusterKey(p, dir, name) }) {
		return nil
	}
	name := ""
	if recorded.Name != "" {
		name = fmt.Sprintf(", named %q", recorded.Name)
	}
	return fmt.Errorf("%s contains the output of another cluster%s: its keys are not those of %s. "+
		"Pass that cluster's --secrets, choose another --out, or rename the directory", dir, name, p.SecretsFile)
}

// containsClusterKey reports whether the output file name, under dir, identifies this cluster.
func containsClusterKey(p *project.Project, dir, name string) bool {
	serviceAccountKey, _ := p.Secrets.ServiceAccountKey()
	readFile := func() []byte {
		data, _ := os.ReadFile(filepath.Join(dir, name)) // An unreadable file identifies nothing.
		return data
	}
	switch base := path.Base(name); {
	case base == project.AdminKubeconfigFile:
		// Several clusters can share a CA that the user supplies.
		return p.Cluster.PKI.CA == nil && bytes.Contains(readFile(), base64.StdEncoding.AppendEncode(nil, p.Secrets.CA(pki.ClusterCA).Cert))
	case base == "sa.key":
		return bytes.Equal(readFile(), serviceAccountKey)
	case base == "kubeadm.yaml":
		// A worker's export contains no key, only the CA's fingerprint.
		return bytes.Contains(readFile(), []byte(p.Secrets.Fingerprint()))
	case base == project.IgnitionFile, base == project.UserDataFile, path.Dir(name) == project.ConfigsDir:
		data := readFile()
		m, err := ignition.Parse(data)
		if err != nil {
			m, err = cloudinit.Parse(data)
		}
		return err == nil && slices.ContainsFunc(m.Files, func(f machine.File) bool { return bytes.Equal(f.Content, serviceAccountKey) })
	}
	return false
}
