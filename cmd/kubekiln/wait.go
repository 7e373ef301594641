package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/admin/apiclient"
	"github.com/kubekiln/kubekiln/internal/admin/readiness"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
)

func newWait() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait FILE",
		Short: "Watch the cluster until every named node is Ready",
		Long: "Watch the cluster until every named node is Ready, and show each node's progress.\n" +
			"On timeout, report what is missing and exit with an error.",
		Example: "  kubekiln wait cluster.yaml\n  kubekiln wait cluster.yaml --timeout 20m",
		Args:    cobra.ExactArgs(1),
	}
	server := addServerFlag(cmd)
	timeout := cmd.Flags().Duration("timeout", 0, "how long to wait (default: controlPlane.timeout of the cluster file)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := readProject(cmd, args[0])
		if err != nil {
			return err
		}
		client, err := apiclient.New(p, *server)
		if err != nil {
			return err
		}
		if !cmd.Flags().Changed("timeout") {
			*timeout = p.Cluster.ControlPlane.Timeout
		}
		ctx, cancel := context.WithTimeoutCause(cmd.Context(), *timeout, fmt.Errorf("%s is not ready after %s", p.Cluster.Name, *timeout))
		defer cancel()
		if err := readiness.Wait(ctx, client, p.Cluster.Nodes, progress.New(cmd.ErrOrStderr())); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Every named node of %s is Ready (%d).\n", p.Cluster.Name, len(p.Cluster.Nodes))
		return nil
	}
	return cmd
}
