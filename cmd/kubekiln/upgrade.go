package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/admin/apiclient"
	"github.com/kubekiln/kubekiln/internal/admin/rollout"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

func newUpgrade() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade FILE",
		Short: "Roll out a new OS, version or configuration to the running nodes",
		Long: "Roll out a new OS, version or configuration to the running nodes, using only the Kubernetes API.\n\n" +
			"Each node receives the change in its inactive slot, is drained, and reboots into that slot as a trial boot. A node that\n" +
			"does not become healthy falls back to its previous slot automatically, and the rollout stops. The command is safe to rerun.",
		Example: "  kubekiln upgrade cluster.yaml --dry-run\n  kubekiln upgrade cluster.yaml\n  kubekiln upgrade cluster.yaml --rollback",
		Args:    cobra.ExactArgs(1),
	}
	var r rollout.Rollout
	flags := cmd.Flags()
	flags.BoolVar(&r.DryRun, "dry-run", false, "print the plan and exit")
	flags.BoolVar(&r.Rollback, "rollback", false, "roll the nodes that the last upgrade changed back to their previous slot")
	flags.IntVar(&r.Parallel, "parallel", 0, "reboot up to `N` workers at a time (default: a third of them, at most 5)")
	flags.DurationVar(&r.TrialTimeout, "trial", slotupdate.DefaultTrialTimeout, "timeout for a rebooted node to become healthy")
	flags.DurationVar(&r.DrainTimeout, "drain-timeout", 10*time.Minute, "timeout for evicting a node's pods")
	flags.BoolVar(&r.AllowOutage, "allow-outage", false, "continue even if the cluster is too small to keep its API available")
	flags.StringVar(&r.SnapshotPath, "snapshot", "", "the new `FILE` for etcd's snapshot (default: in "+rollout.SnapshotDirectory+", beside the cluster file)")
	server, source := addServerFlag(cmd), addImageSourceFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := validateRolloutFlags(&r); err != nil {
			return err
		}
		if r.Project, err = openProjectForUpgrade(cmd, args[0], r.DryRun); err != nil {
			return err
		}
		if r.API, err = apiclient.New(r.Project, *server); err != nil {
			return err
		}
		r.Out, r.Progress = cmd.OutOrStdout(), progress.New(cmd.ErrOrStderr())
		if r.Builder, err = source.newImageBuilder(r.Project, r.Progress); err != nil {
			return err
		}
		defer r.Builder.Close()
		return r.Run(cmd.Context())
	}
	return cmd
}

func validateRolloutFlags(r *rollout.Rollout) error {
	switch _, err := os.Lstat(r.SnapshotPath); {
	case r.Parallel < 0:
		return errors.New("--parallel must be at least 1")
	case r.TrialTimeout < 30*time.Second:
		return errors.New("--trial must be at least 30s, or no node could pass it")
	case r.DrainTimeout <= 0:
		return errors.New("--drain-timeout must be greater than 0")
	case err == nil:
		return fmt.Errorf("%s exists: set --snapshot to the name of a new file", r.SnapshotPath)
	}
	return nil
}

// openProjectForUpgrade saves the secrets that an edit of the cluster file adds, such as a new role's token, before any node
// receives them. It never generates the secrets of a new cluster.
func openProjectForUpgrade(cmd *cobra.Command, file string, dryRun bool) (*project.Project, error) {
	p, err := readProject(cmd, file)
	if err != nil || dryRun {
		return p, err
	}
	return openProject(cmd, file)
}
