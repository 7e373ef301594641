package main

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/gitignore"
	"github.com/kubekiln/kubekiln/internal/export/schema"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
)

const schemaFile = "kubekiln.schema.json"

//go:embed init.yaml
var clusterFileTemplate string

func newInit() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a cluster file to start from",
		Long: "Write a commented cluster.yaml for a one-node cluster, its JSON Schema for editors, and a .gitignore\n" +
			"that keeps the secrets and the output out of Git. Existing files are never replaced.",
		Example:           "  kubekiln init\n  kubekiln init clusters/prod",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := filepath.Clean(strings.Join(args, ""))
			file := filepath.Join(dir, "cluster.yaml")
			if pathExists(file) {
				return fmt.Errorf("%s already exists; edit it, or specify another directory", file)
			}
			if err := writeInitialFiles(dir, file); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %[1]s. Enter your addresses, then:\n"+
				"  kubekiln build %[1]s    writes the user data\n"+
				"  kubekiln try %[1]s      boots the cluster in QEMU\n", file)
			return nil
		},
	}
}

// writeInitialFiles writes the cluster file last, so that a run that fails can be repeated.
func writeInitialFiles(dir, file string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("create the directory: %w", err)
	}
	if err := gitignore.AddPatterns(dir, "secrets.yaml", "out/"); err != nil {
		return err
	}
	if path := filepath.Join(dir, schemaFile); !pathExists(path) {
		if err := atomicfile.Write(path, schema.JSON, 0o644); err != nil {
			return err
		}
	}
	return atomicfile.Write(file, renderClusterFile(), 0o644)
}

// renderClusterFile inserts the list of platforms into the template.
func renderClusterFile() []byte {
	others := slices.DeleteFunc(cluster.ListPlatformNames(), func(name string) bool { return name == string(cluster.PlatformMetal) })
	return []byte(strings.Replace(clusterFileTemplate, "OTHER_PLATFORMS", strings.Join(others, ", "), 1))
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
