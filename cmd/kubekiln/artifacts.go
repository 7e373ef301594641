package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
)

// addArtifactsFlag adds --artifacts. Pass its value to useArtifacts.
func addArtifactsFlag(cmd *cobra.Command) *string {
	defer cmd.MarkFlagDirname("artifacts") //nolint:errcheck // fails only for an unknown flag
	return cmd.Flags().String("artifacts", "", "read binaries and image archives from `DIR` (default: artifacts.directory)")
}

// useArtifacts overrides artifacts.directory with dir, unless dir is empty.
func useArtifacts(c *cluster.Cluster, dir string) (err error) {
	if dir == "" {
		return nil
	}
	if _, err := os.ReadDir(dir); err != nil {
		return fmt.Errorf("--artifacts: %w", err)
	}
	c.Artifacts.Directory, err = filepath.Abs(dir)
	return err
}
