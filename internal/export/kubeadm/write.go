package kubeadm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/build/transaction"
	"github.com/kubekiln/kubekiln/machine"
)

// ConfigPath is the path of the exported configuration on a node.
const ConfigPath = "/etc/kubernetes/kubeadm.yaml"

// Write saves the secrets of p, and writes the export to dir as a tree to copy to the machine's root.
func (e *Export) Write(ctx context.Context, p *project.Project, dir string) (outputdir.Report, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return outputdir.Report{}, fmt.Errorf("create the output directory: %w", err)
	}
	return transaction.Run(ctx, p, transaction.Options{Dir: dir}, func(tree *outputdir.Tree) error {
		// An earlier export of another node must not leave its keys here.
		source := fmt.Sprintf("%x", sha256.Sum256(e.Config))
		pkiTop, _, _ := strings.Cut(strings.TrimPrefix(p.Cluster.PKI.Directory, "/"), "/")
		tree.Directory(pkiTop, source)
		for _, f := range append(e.Files, machine.File{Path: ConfigPath, Content: e.Config}) {
			top, name, _ := strings.Cut(strings.TrimPrefix(f.Path, "/"), "/")
			if err := tree.Directory(top, source).Write(name, f.Content); err != nil {
				return err
			}
		}
		return nil
	})
}
