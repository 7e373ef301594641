package main

import (
	"cmp"
	"fmt"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/admin/apiclient"
	"github.com/kubekiln/kubekiln/internal/admin/etcdadmin"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/etcd"
)

func newEtcd() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "etcd",
		Short: "List, back up and shrink etcd",
		Long:  "List, back up and shrink etcd. These commands need only the Kubernetes API and the secrets file,\nand work while etcd is full.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newEtcdMembers(), newEtcdSnapshot(), newEtcdRemove(), newEtcdApplyQuota())
	return cmd
}

// withEtcdClient sets cmd.RunE to call run with a connection to the etcd of the cluster file in the first argument.
func withEtcdClient(cmd *cobra.Command, run func(p *project.Project, e *etcdadmin.Cluster, args []string) error) *cobra.Command {
	server := addServerFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := readProject(cmd, args[0])
		if err != nil {
			return err
		}
		api, err := apiclient.New(p, *server)
		if err != nil {
			return err
		}
		e, err := etcdadmin.Open(p, api)
		if err != nil {
			return err
		}
		defer func() {
			if err := e.Close(); err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", err)
			}
		}()
		return run(p, e, args[1:])
	}
	return cmd
}

func newEtcdMembers() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "members FILE",
		Short:   "List etcd's members and their state",
		Example: "  kubekiln etcd members cluster.yaml",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withEtcdClient(cmd, func(_ *project.Project, e *etcdadmin.Cluster, _ []string) error {
		members, err := e.ListMembers(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, members)
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "NAME\tID\tPEER\tSTATE\tVERSION\tSIZE\tNOTE")
		for _, m := range members {
			size, note := "", m.Problem
			if m.DBSize > 0 {
				size = formatMebibytes(m.DBSize)
			}
			if m.Quota > 0 {
				size += fmt.Sprintf(" (%d%%)", 100*m.DBSize/m.Quota)
			}
			if !m.Listed && m.Name != "" {
				note = "not in the cluster file. " + note
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", m.Name, m.ID, m.PeerURL, m.State, m.Version, size, note)
		}
		return table.Flush()
	})
}

func formatMebibytes(size int64) string { return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20)) }

func newEtcdSnapshot() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "snapshot FILE",
		Short:   "Save a snapshot of etcd on this computer",
		Example: "  kubekiln etcd snapshot cluster.yaml\n  kubekiln etcd snapshot cluster.yaml --out before-upgrade.db",
		Args:    cobra.ExactArgs(1),
	}
	out := cmd.Flags().String("out", "", "the new `FILE` (default: NAME-TIME.db in the current directory)")
	return withEtcdClient(cmd, func(p *project.Project, e *etcdadmin.Cluster, _ []string) error {
		path := cmp.Or(*out, p.Cluster.Name+"-"+time.Now().UTC().Format(etcd.SnapshotSuffix))
		size, err := e.SaveSnapshot(cmd.Context(), path)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Saved %s (%s). A restore needs it and %s: keep both safe.\n", path, formatMebibytes(size), p.SecretsFile)
		return nil
	})
}

func newEtcdRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove FILE MEMBER",
		Short: "Permanently remove a member from etcd",
		Long: "Permanently remove a member from etcd. MEMBER is a name or an ID from kubekiln etcd members.\n" +
			"A machine that is only to be re-imaged needs no removal: it replaces itself.",
		Example: "  kubekiln etcd remove cluster.yaml cp3",
		Args:    cobra.ExactArgs(2),
	}
	return withEtcdClient(cmd, func(p *project.Project, e *etcdadmin.Cluster, args []string) error {
		name := args[0]
		voterCount, err := e.RemoveMember(cmd.Context(), name)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Removed %s. Voting members left: %d, of which %d may fail.\n", name, voterCount, (voterCount-1)/2)
		fmt.Fprintln(cmd.OutOrStdout(), "Next: power its machine off, and delete its Node with kubectl.")
		if slices.ContainsFunc(p.Cluster.ListEtcdMembers(), func(n *cluster.Node) bool { return n.Name == name }) {
			fmt.Fprintln(cmd.OutOrStdout(), "It is still in the cluster file, so it joins again if it is re-imaged.")
		}
		return nil
	})
}

func newEtcdApplyQuota() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply-quota FILE",
		Short: "Apply the cluster file's etcd quota to the running members",
		Long: "Apply controlPlane.etcd.args.quota-backend-bytes to the running members, restarting etcd on one at a time.\n" +
			"It works while etcd is full. A member keeps the value across reboots, until its config changes the quota.",
		Example: "  kubekiln etcd apply-quota cluster.yaml",
		Args:    cobra.ExactArgs(1),
	}
	return withEtcdClient(cmd, func(p *project.Project, e *etcdadmin.Cluster, _ []string) error {
		quota, err := p.Cluster.ControlPlane.Etcd.ParseQuota()
		if err != nil {
			return err
		}
		return e.ApplyQuota(cmd.Context(), cmp.Or(quota, etcd.DefaultQuota), func(name string) {
			fmt.Fprintf(cmd.OutOrStdout(), "%s runs with the cluster file's quota.\n", name)
		})
	})
}
