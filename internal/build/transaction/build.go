package transaction

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/machine"
)

// Result describes a build.
type Result struct {
	Targets []TargetResult
	// Helpers lists the kubekiln-node binary for each architecture in use.
	Helpers []machine.Download
	// Source is a digest of the entire build. A directory derived from the build, such as an export, is retained until the digest
	// changes.
	Source string
	// Report is set after the commit.
	Report outputdir.Report
}

// TargetResult is the build result of one target.
type TargetResult struct {
	project.Target
	Sizes  []project.Size
	Source string
}

// Hooks contains optional callbacks that add files or checks to a build. An error from either aborts the transaction.
type Hooks struct {
	// Concurrent runs while the user data is staged.
	Concurrent func(context.Context, *outputdir.Tree) error
	// BeforeCommit runs after all other files are staged, and before the secrets are saved.
	BeforeCommit func(*outputdir.Tree, *Result) error
}

// Build writes the user data, the admin's kubeconfig and the artifacts of p, and the files that hooks stage, in one transaction.
func Build(ctx context.Context, p *project.Project, o Options, hooks Hooks) (*Result, error) {
	var built *Result
	report, err := Run(ctx, p, o, func(tree *outputdir.Tree) error {
		group, groupCtx := errgroup.WithContext(ctx)
		group.Go(func() (err error) {
			built, err = stageProject(groupCtx, p, tree)
			return err
		})
		if hooks.Concurrent != nil {
			group.Go(func() error { return hooks.Concurrent(groupCtx, tree) })
		}
		if err := group.Wait(); err != nil || hooks.BeforeCommit == nil {
			return err
		}
		return hooks.BeforeCommit(tree, built)
	})
	if err != nil {
		return nil, err
	}
	built.Report = report
	return built, nil
}

// stageProject stages every target's user data, the admin's kubeconfig and the artifacts, and marks all other files in tree as stale.
func stageProject(ctx context.Context, p *project.Project, tree *outputdir.Tree) (*Result, error) {
	targets := p.Targets()
	built := &Result{Targets: make([]TargetResult, len(targets))}
	var group errgroup.Group
	group.Go(func() error {
		return project.CollectTargetProblems(ctx, targets, func(i int, t project.Target) (err error) {
			built.Targets[i], err = stageTarget(p, tree, t)
			return err
		})
	})
	// In a separate goroutine, this copy would be scheduled after the targets, and its disk I/O would start last.
	helpers, err := stageHelpers(p, tree, targets)
	if err = cmp.Or(err, group.Wait()); err != nil {
		return nil, err
	}
	built.Helpers = helpers
	kubeconfig, err := p.AdminKubeconfig("")
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	digest.Write(kubeconfig)
	for _, t := range built.Targets {
		fmt.Fprintln(digest, t.Source)
	}
	built.Source = hex.EncodeToString(digest.Sum(nil))
	tree.EnablePruning(built.Source)
	return built, tree.Directory(".", built.Source).WriteEditable(project.AdminKubeconfigFile, kubeconfig)
}

func stageTarget(p *project.Project, tree *outputdir.Tree, t project.Target) (TargetResult, error) {
	payload, err := p.BuildPayload(t)
	if err != nil {
		return TargetResult{}, err
	}
	for name, data := range payload.Files {
		if err := tree.Directory(t.Dir(), payload.Source).Write(name, data); err != nil {
			return TargetResult{}, err
		}
	}
	for name, data := range payload.Uploads {
		if err := tree.Directory(project.ConfigsDir, "").Write(name, data); err != nil {
			return TargetResult{}, err
		}
	}
	return TargetResult{Target: t, Sizes: payload.Sizes, Source: payload.Source}, nil
}

func stageHelpers(p *project.Project, tree *outputdir.Tree, targets []project.Target) ([]machine.Download, error) {
	var helpers []machine.Download
	for _, arch := range project.ListArchitectures(targets) {
		file, d, err := p.Release.ResolveHelper(arch)
		if err != nil {
			return nil, err
		}
		helpers = append(helpers, d)
		if err := tree.Directory(project.ArtifactsDir, "").CopyExecutable(d.Name, file, d.SHA256); err != nil {
			return nil, err
		}
	}
	return helpers, nil
}
