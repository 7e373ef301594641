package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/build/gitignore"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/export/kubeadm"
)

func newExportKubeadm() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeadm FILE --node NAME",
		Short: "Print kubeadm's configuration for one node",
		Long: "Print the configuration with which kubeadm init or kubeadm join makes a machine this node of the cluster.\n" +
			"It contains a bootstrap token. Nodes only join a control plane that has the cluster's CAs: --out writes those\n" +
			"and the configuration as a tree to copy to the machine's root.",
		Example: "  kubekiln export kubeadm cluster.yaml --node cp1 --out kubeadm/cp1\n  kubekiln export kubeadm cluster.yaml --node w1 --out kubeadm/w1",
		Args:    cobra.ExactArgs(1),
	}
	node := cmd.Flags().String("node", "", "the node's `NAME`")
	out := cmd.Flags().String("out", "", "write the configuration and the files that it needs under `DIR`, instead of printing")
	cobra.CheckErr(cmd.MarkFlagRequired("node"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := editProject(cmd, args[0])
		if err != nil {
			return err
		}
		defer p.Close()
		export, err := kubeadm.New(p, strings.ToLower(*node))
		if err != nil {
			return err
		}
		for _, note := range export.Notes {
			fmt.Fprintf(cmd.ErrOrStderr(), "Note: %s.\n", note)
		}
		if *out == "" {
			return printKubeadm(cmd, p, export)
		}
		return writeKubeadm(cmd, p, export, *out)
	}
	return cmd
}

func printKubeadm(cmd *cobra.Command, p *project.Project, export *kubeadm.Export) error {
	if err := p.Save(); err != nil {
		return err
	}
	if f, ok := cmd.OutOrStdout().(*os.File); ok {
		if err := protectRedirectedOutput(f, p.Cluster.Dir); err != nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "Warning: others may be able to read the output, which contains a token: %v\n", err)
		}
	}
	if len(export.Files) > 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "Note: the machine also needs the cluster's CAs, which --out writes.")
	}
	_, err := cmd.OutOrStdout().Write(export.Config)
	return err
}

// protectRedirectedOutput makes the target of a shell redirection private and, where /proc provides its path, ignored by git.
func protectRedirectedOutput(f *os.File, projectDir string) error {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	err = f.Chmod(0o600)
	if path, linkErr := os.Readlink(fmt.Sprint("/proc/self/fd/", f.Fd())); linkErr == nil {
		err = errors.Join(err, gitignore.IgnorePath(projectDir, path))
	}
	return err
}

func writeKubeadm(cmd *cobra.Command, p *project.Project, export *kubeadm.Export, dir string) error {
	report, err := export.Write(cmd.Context(), p, dir)
	if err != nil {
		return err
	}
	printCommitReport(cmd, dir, report)
	fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. Copy its content to / on the machine, and run kubeadm init or kubeadm join with --config %s.\n",
		dir, kubeadm.ConfigPath)
	return nil
}
