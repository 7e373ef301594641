package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/build/inspect"
)

func newInspect() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect PATH",
		Short: "Show the content of user data, an image or an output directory",
		Long: "Show the node, versions, files, units and certificates in user data, an image or a machine's directory.\n" +
			"For an entire output directory, list its machines. Secrets are never shown.",
		Example: "  kubekiln inspect out\n  kubekiln inspect out/nodes/cp1/config.ign --json\n  kubekiln inspect out/nodes/cp1 --show kube-apiserver.service",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	show := cmd.Flags().String("show", "", "print the content of one unit or file, by its `NAME` or path on the machine")
	cmd.MarkFlagsMutuallyExclusive("json", "show")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report, err := inspect.DescribePath(cmd.Context(), args[0])
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, report)
		case *show == "":
			printReport(cmd.OutOrStdout(), report)
			return nil
		case len(report.Machines) > 0:
			return errors.New("--show needs one machine, such as " + report.Machines[0].Path)
		}
		text, err := report.GetContent(*show)
		fmt.Fprint(cmd.OutOrStdout(), text)
		return err
	}
	return cmd
}

func printReport(out io.Writer, r *inspect.Report) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer w.Flush()
	printField := func(name, value string) {
		if value != "" {
			fmt.Fprintf(w, "%s:\t%s\n", name, value)
		}
	}
	printField("Format", r.Format)
	printField("Cluster", r.Cluster)
	printField("Node", r.Node)
	printField("Role", r.Role)
	printField("Any of", formatList(r.Identities))
	printField("Kubernetes", r.Kubernetes)
	printField("Platform", r.Platform)
	printField("Config at", r.ConfigURL)
	printField("Config hash", r.ConfigHash)
	for _, name := range slices.Sorted(maps.Keys(r.Details)) {
		printField(name, r.Details[name])
	}
	printField("Users", formatList(r.Users))
	printField("Contains", formatList(r.Entries))

	printSection(w, "MACHINE\tROLE\tKUBERNETES\tCONTAINS", r.Machines, func(m *inspect.Report) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s", m.Path, m.Role, m.Kubernetes, formatList(m.Entries))
	})
	printSection(w, "UNIT\tSTATE", r.Units, func(u inspect.Unit) string { return u.Name + "\t" + u.State })
	printSection(w, "FILE\tMODE\tOWNER\tBYTES\t", r.Files, func(f inspect.File) string {
		return fmt.Sprintf("%s\t%s\t%s\t%d\t%s", f.Path, f.Mode, f.Owner, f.Size, map[bool]string{true: "secret"}[f.Secret])
	})
	printSection(w, "DOWNLOAD\tFROM", r.Downloads, func(d inspect.Download) string { return d.Name + "\t" + d.From })
	printSection(w, "CERTIFICATE\tSUBJECT\tFROM\tUNTIL", r.Certificates, func(c inspect.Certificate) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s", c.Path, c.Subject, c.NotBefore.Format(time.DateOnly), c.NotAfter.Format(time.DateOnly))
	})
}

// printSection prints a table, if it has any rows.
func printSection[T any](w io.Writer, header string, rows []T, format func(T) string) {
	if len(rows) > 0 {
		fmt.Fprintf(w, "\n%s\n", header)
	}
	for _, row := range rows {
		fmt.Fprintln(w, format(row))
	}
}
