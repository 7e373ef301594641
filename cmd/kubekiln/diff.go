package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/build/diff"
)

// exitChangesFound is the exit status of a diff that found changes. 1 means an error, as for every command.
const exitChangesFound exitStatus = 2

func newDiff() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff FILE",
		Short: "Show which machines and files a build would change",
		Long: "Compare the output directory with what a build would write now. It writes nothing and shows no secret.\n\n" +
			"The exit status is 0 for no changes, 2 for changes and 1 for an error.",
		Example: "  kubekiln diff cluster.yaml\n  kubekiln diff cluster.yaml --brief\n  kubekiln diff cluster.yaml --json",
		Args:    cobra.ExactArgs(1),
	}
	out := addOutFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	brief := cmd.Flags().Bool("brief", false, "list the files, without their changed lines")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := readProject(cmd, args[0])
		if err != nil {
			return err
		}
		report, err := diff.Compare(cmd.Context(), p, p.OutDir(*out), !*brief)
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd, report)
		} else {
			printDiff(cmd.OutOrStdout(), report)
		}
		if err == nil && report.Changed {
			return exitChangesFound
		}
		return err
	}
	return cmd
}

var actionSymbols = map[diff.Action]string{diff.Added: "+", diff.Changed: "~", diff.Removed: "-"}

func printDiff(w io.Writer, r *diff.Report) {
	if !r.Changed {
		fmt.Fprintln(w, "No changes.")
		return
	}
	shownFor := map[diff.File]string{}
	printFile := func(indent, owner string, f diff.File) {
		if first := shownFor[f]; first != "" && f.Lines != "" {
			f.Note, f.Lines = "as on "+first, ""
		} else {
			shownFor[f] = owner
		}
		if f.Note != "" {
			f.Note = " (" + f.Note + ")"
		}
		fmt.Fprintf(w, "%s%s %s%s\n", indent, actionSymbols[f.Action], f.Path, f.Note)
		for line := range strings.Lines(f.Lines) {
			fmt.Fprint(w, indent, "    ", line)
		}
	}
	totals := map[diff.Action]int{}
	for _, m := range r.Machines {
		totals[m.Action]++
		fmt.Fprintf(w, "%s %s\n", actionSymbols[m.Action], m.Path)
		for _, f := range m.Files {
			printFile("    ", m.Path, f)
		}
	}
	for _, f := range r.Files {
		printFile("", "", f)
	}
	fmt.Fprintf(w, "\nNodes and roles: %d added, %d changed, %d removed, %d unchanged.\n",
		totals[diff.Added], totals[diff.Changed], totals[diff.Removed], r.Unchanged)
	if len(r.EtcdOrder) > 0 {
		fmt.Fprintln(w, "\netcd members change. Apply one step at a time, and verify that kubekiln etcd members shows all healthy before the next:")
	}
	for i, step := range r.EtcdOrder {
		fmt.Fprintf(w, "  %d. %s: %s\n", i+1, step.Node, step.Instructions)
	}
}
