package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/admin/tokens"
)

func newToken() *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "Manage the tokens with which unnamed machines join"}
	cmd.AddCommand(newTokenRotate(), newTokenApply())
	return cmd
}

func newTokenRotate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate FILE",
		Short: "Replace a role's token, and revoke the old one",
		Long: "Generate a new token for a worker role, revoke the old one in the running cluster, and write the output again.\n" +
			"Nodes that have joined are not affected. If the cluster cannot be reached, nothing changes.",
		Example: "  kubekiln token rotate cluster.yaml\n  kubekiln token rotate cluster.yaml --role gpu --role edge",
		Args:    cobra.ExactArgs(1),
	}
	out := addOutFlag(cmd)
	server := addServerFlag(cmd)
	roles := cmd.Flags().StringSlice("role", []string{cluster.RoleWorker}, "the `ROLE` whose token to replace")
	offline := cmd.Flags().Bool("offline", false, "change only the secrets and the output, for a cluster that is not running")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := editBuiltProject(cmd, args[0])
		if err != nil {
			return err
		}
		defer p.Close()
		rotation := tokens.Rotation{Roles: *roles, Server: *server, Offline: *offline}
		err = tokens.Rotate(cmd.Context(), p, rotation, newBuildOptions(cmd, p, p.OutDir(*out)))
		if errors.Is(err, tokens.ErrUnreachable) {
			return fmt.Errorf("%w\nPass --server, or --offline if the cluster is not running", err)
		} else if err != nil {
			return err
		}
		w := cmd.OutOrStdout()
		for _, role := range *roles {
			fmt.Fprintf(w, "The role %s has a new token. Start its machines from the new %s/roles/%[1]s.\n", role, p.OutDir(*out))
			printTokenTTL(w, p, role, args[0])
		}
		if *offline {
			fmt.Fprintf(w, "The old token is NOT revoked: a running cluster accepts it, and not the new one, until: kubekiln token apply %s\n", args[0])
		} else {
			fmt.Fprintln(w, "The old token is revoked.")
		}
		return nil
	}
	return cmd
}

func newTokenApply() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Apply the current tokens to a running cluster, and revoke all others",
		Long: "Apply the current token of every role to a running cluster, and revoke its other kubekiln tokens.\n" +
			"Use it after adding or removing a role, changing bootstrapToken, or rotating with --offline.",
		Example: "  kubekiln token apply cluster.yaml",
		Args:    cobra.ExactArgs(1),
	}
	server := addServerFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := editBuiltProject(cmd, args[0])
		if err != nil {
			return err
		}
		defer p.Close()
		if err := tokens.Apply(cmd.Context(), p, *server); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The cluster has the tokens of generation %d, and no older ones.\n", p.Secrets.Generation())
		return p.Save()
	}
	return cmd
}
