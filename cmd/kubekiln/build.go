package main

import (
	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/build/transaction"
)

func newBuild() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build FILE",
		Short: "Write Ignition and cloud-init user data for every node and role",
		Long: "Write Ignition and cloud-init user data for every node and role, and the admin's kubeconfig.\n\n" +
			"The first build creates secrets.yaml and kubekiln.lock beside the cluster file. The same files always\n" +
			"produce the same output. It needs no network, no root and no external tools.",
		Example: "  kubekiln build cluster.yaml\n  kubekiln build cluster.yaml --out /srv/prod --secrets /mnt/vault/prod.yaml",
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
		built, err := transaction.Build(cmd.Context(), p, newBuildOptions(cmd, p, dir), transaction.Hooks{})
		if err != nil {
			return err
		}
		w := cmd.OutOrStdout()
		printWritten(w, dir, built)
		printSizes(w, built)
		printUploads(w, p.Cluster, dir, built)
		printCredentials(w, p, args[0])
		printNextSteps(w, dir, args[0], built)
		return nil
	}
	return cmd
}
