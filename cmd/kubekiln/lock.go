package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/gitignore"
	"github.com/kubekiln/kubekiln/internal/build/lockfile"
	"github.com/kubekiln/kubekiln/internal/build/pin"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
)

func newLock() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lock FILE",
		Short: "Pin every download and image in kubekiln.lock",
		Long: "Record the SHA-256 of every download and the digest of every image that the cluster needs.\n" +
			"Existing pins are preserved. The proxy is read from HTTPS_PROXY, HTTP_PROXY and NO_PROXY.",
		Example: "  kubekiln lock cluster.yaml\n  kubekiln lock cluster.yaml --mirror mirror",
		Args:    cobra.ExactArgs(1),
	}
	mirror := cmd.Flags().String("mirror", "", "also collect everything in `DIR`, for a site without a network")
	_ = cmd.MarkFlagDirname("mirror") // It fails only for an unknown flag.
	update := cmd.Flags().Bool("update", false, "query the publishers again, instead of preserving existing pins")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := cluster.Load(args[0])
		if err != nil {
			return err
		}
		reporter := progress.New(cmd.ErrOrStderr())
		defer reporter.FinishStep()
		o := pin.Options{Cluster: c, Mirror: *mirror, Log: reporter.Printf}
		if !*update {
			if o.Pins, err = lockfile.ReadPins(c); err != nil {
				return err
			}
		}
		if *mirror != "" {
			if err := createMirrorDirectory(c.Dir, *mirror); err != nil {
				return err
			}
		}
		reporter.StartStep("Locking %s", c.Name)
		pins, err := pin.Resolve(cmd.Context(), o)
		if err != nil {
			return err
		}
		file, err := lockfile.WritePins(cmd.Context(), c, pins)
		if err != nil {
			return err
		}
		reporter.FinishStep()
		out := cmd.OutOrStdout()
		fmt.Fprintf(out, "Pinned %d downloads and %d images in %s. Commit it, and build again.\n", len(pins.Downloads), len(pins.Images), file)
		if *mirror != "" {
			fmt.Fprintf(out, "Serve %s at artifacts.mirror, and populate your registry with: kubekiln push %s %[1]s\n", *mirror, args[0])
		}
		return nil
	}
	return cmd
}

// createMirrorDirectory adds a new or empty mirror directory to .gitignore. One with content may contain the user's files.
func createMirrorDirectory(projectDir, mirror string) error {
	if err := os.MkdirAll(mirror, 0o755); err != nil {
		return fmt.Errorf("--mirror: %w", err)
	}
	if entries, err := os.ReadDir(mirror); err != nil || len(entries) > 0 {
		return err
	}
	return gitignore.IgnorePath(projectDir, filepath.Clean(mirror))
}
