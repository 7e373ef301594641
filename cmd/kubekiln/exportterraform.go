package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/transaction"
	"github.com/kubekiln/kubekiln/internal/export/terraform"
)

func newExportTerraform() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "terraform FILE",
		Short: "Write a Terraform and OpenTofu module with every machine's user data",
		Long: "Build the cluster, and write a module under terraform/ in the output directory. It needs no provider, and outputs\n" +
			"each node's and role's user data, an id that changes when a machine must be replaced, and the kubeconfig.",
		Example: "  kubekiln export terraform cluster.yaml\n  tofu apply",
		Args:    cobra.ExactArgs(1),
	}
	out := addOutFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := editProject(cmd, args[0])
		if err != nil {
			return err
		}
		defer p.Close()
		dir := p.OutDir(*out)
		module := filepath.Join(dir, terraform.Dir)
		hooks := transaction.Hooks{BeforeCommit: func(tree *outputdir.Tree, built *transaction.Result) error {
			return terraform.Export(cmd.Context(), p, args[0], module, tree.Directory(terraform.Dir, built.Source).Write)
		}}
		built, err := transaction.Build(cmd.Context(), p, newBuildOptions(cmd, p, dir), hooks)
		if err != nil {
			return err
		}
		w := cmd.OutOrStdout()
		fmt.Fprintf(w, "Wrote the module %s. Terraform's state will contain this cluster's keys: keep it private.\n\n", module)
		printSizes(w, built)
		printUploads(w, p.Cluster, dir, built)
		printCredentials(w, p, args[0])
		return nil
	}
	return cmd
}
