package main

import (
	"cmp"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/build/transaction"
	"github.com/kubekiln/kubekiln/pki"
)

func newCerts() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "certs FILE",
		Short: "List when each credential expires",
		Long: "List when each CA, certificate and token that kubekiln issues expires. It does not query the cluster:\n" +
			"a node renews its own certificates, so those in use may be newer than those in its user data.",
		Example: "  kubekiln certs cluster.yaml\n  kubekiln certs cluster.yaml --json",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := readProject(cmd, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, p.ListCredentials())
		}
		w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(w, "KIND\tNAME\tNODE\tEXPIRES\tLEFT\tRENEWED BY")
		for _, c := range p.ListCredentials() {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", c.Kind, c.Name, cmp.Or(c.Node, "-"), formatExpiryColumns(c), cmp.Or(c.RenewedBy, "-"))
		}
		return w.Flush()
	}
	cmd.AddCommand(newCertsRenew())
	return cmd
}

func formatExpiryColumns(c project.Credential) string {
	switch remaining := time.Until(c.Expires); {
	case c.Expires.IsZero():
		return "never\t-"
	case remaining < 0:
		return c.Expires.Format(time.DateOnly) + "\texpired"
	case remaining < 48*time.Hour:
		return c.Expires.Format(time.DateOnly) + "\t" + formatCount(int(remaining.Hours()), "hour")
	default:
		return c.Expires.Format(time.DateOnly) + "\t" + formatCount(int(remaining.Hours())/24, "day")
	}
}

func newCertsRenew() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "renew FILE",
		Short: "Issue new certificates, and write the output again",
		Long: "Issue new keys and certificates for the admin and the control-plane and etcd nodes, or only those named,\n" +
			"and write the output again. The CAs do not change. Running nodes renew their certificates automatically.",
		Example: "  kubekiln certs renew cluster.yaml --admin   # no user data changes\n  kubekiln certs renew cluster.yaml --node cp1",
		Args:    cobra.ExactArgs(1),
	}
	out := addOutFlag(cmd)
	admin := cmd.Flags().Bool("admin", false, "renew the admin credential")
	nodes := cmd.Flags().StringSlice("node", nil, "renew the certificates of the node `NAME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := editBuiltProject(cmd, args[0])
		if err != nil {
			return err
		}
		defer p.Close()
		if !*admin && len(*nodes) == 0 {
			*admin = true
			for _, n := range append(p.Cluster.ListNodesByRole(cluster.RoleControlPlane), p.Cluster.ListNodesByRole(cluster.RoleEtcd)...) {
				*nodes = append(*nodes, n.Name)
			}
		}
		if err := p.Reissue(*admin, *nodes, time.Now()); err != nil {
			return err
		}
		dir := p.OutDir(*out)
		built, err := transaction.Build(cmd.Context(), p, newBuildOptions(cmd, p, dir), transaction.Hooks{})
		if err != nil {
			return err
		}
		w := cmd.OutOrStdout()
		printWritten(w, dir, built)
		if len(*nodes) > 0 {
			fmt.Fprintf(w, "Renewed the certificates of %s.\n", formatList(*nodes))
		}
		if *admin {
			fmt.Fprintf(w, "Renewed the admin credential. It %s.\n", formatExpiry(p.Secrets.Expiry("", pki.Admin), time.DateOnly))
		}
		return nil
	}
	return cmd
}
