package matchbox

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/internal/build/image"
	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/build/transaction"
	"github.com/kubekiln/kubekiln/internal/build/userdata"
)

// Dir is the data directory's name in the output.
const Dir = "matchbox"

// ListLabelSelectedRoles lists the worker roles that a machine selects with the label role: all that read Ignition, except unlistedRole.
func ListLabelSelectedRoles(p *project.Project, unlistedRole string) []project.Target {
	return slices.DeleteFunc(p.Targets(), func(t project.Target) bool {
		return t.Kind != project.KindRole || t.Role == unlistedRole || !cluster.IsWorkerRole(t.Role) || GetSkipReason(t) != ""
	})
}

// GetSkipReason returns the reason why Matchbox cannot serve t, or "" if it can.
func GetSkipReason(t project.Target) string {
	if userdata.UsesIgnition(t.Settings.OS) {
		return ""
	}
	return fmt.Sprintf("its os, %s, does not read Ignition", t.Settings.OS)
}

// RenderTargets returns the files of targets by their path in the data directory. unlistedRole serves the machines that no other
// group selects.
func RenderTargets(
	ctx context.Context, p *project.Project, builder *image.Builder, targets []project.Target, unlistedRole string,
) (_ map[string]extent.Map, err error) {
	all := map[string]extent.Map{}
	for _, t := range targets {
		m := Machine{Cluster: p.Cluster.Name, Name: t.Kind.Dir() + "_" + t.Name}
		if t.Node != nil {
			m.MACs = t.Node.MACs
		} else if t.Role != unlistedRole {
			m.Role = t.Role
		}
		if t.Settings.OS != cluster.OSKiln {
			m.Config, err = p.RenderIgnition(t)
		} else if m.Image, err = builder.BuildImage(ctx, t); err == nil {
			m.Config = m.Image.Config
		}
		if err != nil {
			return nil, err
		}
		files, err := m.RenderFiles()
		if err != nil {
			return nil, err
		}
		maps.Copy(all, files)
	}
	return all, nil
}

// Write builds the output of p, with files under Dir.
func Write(ctx context.Context, p *project.Project, files map[string]extent.Map, o transaction.Options) error {
	_, err := transaction.Build(ctx, p, o, transaction.Hooks{BeforeCommit: func(tree *outputdir.Tree, built *transaction.Result) error {
		if _, err := image.WriteFiles(ctx, tree.StagingPath(Dir), image.ListDirectoryFiles(".", files, IsSecret), false); err != nil {
			return err
		}
		return tree.Directory(Dir, built.Source).AddStagedFiles()
	}})
	return err
}
