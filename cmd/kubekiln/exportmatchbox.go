package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/export/matchbox"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/provision/netboot"
)

func newExportMatchbox() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "matchbox FILE",
		Short: "Write groups, profiles, Ignition files and assets for a Matchbox server",
		Long: "Write groups, profiles, Ignition files and assets for a Matchbox server, in matchbox under the output directory.\n\n" +
			"Matchbox serves a node's secrets to any client that sends its MAC. serve is stricter.",
		Example: "  kubekiln export matchbox cluster.yaml\n  kubekiln export matchbox cluster.yaml --unlisted-role worker",
		Args:    cobra.ExactArgs(1),
	}
	out, role, source := addOutFlag(cmd), addUnlistedRoleFlag(cmd), addImageSourceFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reporter := progress.New(cmd.ErrOrStderr())
		defer reporter.FinishStep()
		p, builder, err := source.openProjectAndBuilder(cmd, args[0], reporter)
		if err != nil {
			return err
		}
		defer builder.Close()
		targets, err := netboot.SelectTargets(p, *role, matchbox.GetSkipReason, reporter)
		if err != nil {
			return err
		}
		targets = append(targets, matchbox.ListLabelSelectedRoles(p, *role)...)
		files, err := matchbox.RenderTargets(cmd.Context(), p, builder, targets, *role)
		if err != nil {
			return err
		}
		reporter.FinishStep()
		dir := p.OutDir(*out)
		if err := matchbox.Write(cmd.Context(), p, files, newBuildOptions(cmd, p, dir)); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s to %s. Copy its content to Matchbox's data directory; ignition/ contains secrets.\n",
			formatCount(len(targets), "profile"), filepath.Join(dir, matchbox.Dir))
		return nil
	}
	return cmd
}
