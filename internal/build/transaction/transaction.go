// Package transaction writes a project's output directory together with its secrets. All output is staged first, then the secrets
// are saved, and only then is the output committed, so that it never contains a key that is missing from the secrets file.
package transaction

import (
	"context"

	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/project"
)

// Options configures a transaction.
type Options struct {
	// Dir is the output directory.
	Dir string
	// OnSave, if set, is called after the secrets are saved, even if the commit then fails.
	OnSave func()
	// OnCommit, if set, is called after the output is committed.
	OnCommit func(outputdir.Report)
}

// Run calls stage with the output directory, and then saves the secrets of p and commits the staged files. If stage fails, it
// writes nothing.
func Run(ctx context.Context, p *project.Project, o Options, stage func(*outputdir.Tree) error) (outputdir.Report, error) {
	tree, err := openOutput(ctx, p, o.Dir)
	if err != nil {
		return outputdir.Report{}, err
	}
	defer tree.Close()
	if err := stage(tree); err != nil {
		return outputdir.Report{}, err
	}
	if err := p.Save(); err != nil {
		return outputdir.Report{}, err
	}
	if o.OnSave != nil {
		o.OnSave()
	}
	report, err := tree.Commit()
	if err == nil && o.OnCommit != nil {
		o.OnCommit(report)
	}
	return report, err
}
