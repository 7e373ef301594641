package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/build/transaction"
)

// openProject is for commands that write credentials: it generates or updates the secrets, and saves them.
func openProject(cmd *cobra.Command, file string) (*project.Project, error) {
	p, err := editProject(cmd, file)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	return p, p.Save()
}

// editProject leaves Save and Close to the caller.
func editProject(cmd *cobra.Command, file string) (*project.Project, error) {
	return project.Edit(cmd.Context(), file, cmd.Flag("secrets").Value.String(), time.Now())
}

// editBuiltProject is editProject for commands that require a previous build.
func editBuiltProject(cmd *cobra.Command, file string) (*project.Project, error) {
	p, err := editProject(cmd, file)
	if err == nil && p.New {
		p.Close()
		return nil, p.NewNotBuiltError()
	}
	return p, err
}

// readProject is for commands that act on a cluster that exists. It writes nothing.
func readProject(cmd *cobra.Command, file string) (*project.Project, error) {
	return project.Read(file, cmd.Flag("secrets").Value.String(), time.Now())
}

// addOutFlag adds --out. Pass its value through Project.OutDir.
func addOutFlag(cmd *cobra.Command) *string {
	defer cmd.MarkFlagDirname("out") //nolint:errcheck // fails only for an unknown flag
	return cmd.Flags().String("out", "", "the output `DIR` (default: out beside the cluster file)")
}

// addServerFlag adds --server. Pass its value to apiclient.New.
func addServerFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("server", "", "the API's `URL`, such as a tunnel's (default: the endpoint, VIP or any control plane)")
}

// newBuildOptions returns the options of a build into dir that prints new keys, and stale and modified files.
func newBuildOptions(cmd *cobra.Command, p *project.Project, dir string) transaction.Options {
	return transaction.Options{
		Dir: dir,
		OnSave: func() {
			if p.New {
				fmt.Fprintf(cmd.OutOrStdout(), "Generated a new cluster's keys in %s. Keep a private backup: they cannot be regenerated.\n", p.SecretsFile)
			}
		},
		OnCommit: func(report outputdir.Report) { printCommitReport(cmd, dir, report) },
	}
}

// printCommitReport prints the stale and modified files of the output directory dir.
func printCommitReport(cmd *cobra.Command, dir string, report outputdir.Report) {
	if len(report.Removed) > 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "Removed from %s as out of date: %s\n", dir, formatList(report.Removed))
	}
	for _, name := range report.Retained {
		fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s is out of date, but is kept: it was modified after kubekiln wrote it, or a VM has it open. "+
			"Move it out of the output directory.\n", filepath.Join(dir, name))
	}
	for _, name := range report.Edited {
		fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s was modified after kubekiln wrote it, and is kept. Move it to have it written again.\n", filepath.Join(dir, name))
	}
}

func printJSON(cmd *cobra.Command, value any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
