package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/baseos"
	"github.com/kubekiln/kubekiln/internal/build/gitignore"
	"github.com/kubekiln/kubekiln/internal/build/image"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
)

func newBase() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "base FILE",
		Short: "Build the secret-free base OS that images are built from",
		Long: "Build the secret-free base OS that images are built from, and print its path.\n\n" +
			"image builds the base automatically if it is not cached. Run this to apply Debian's updates, or to get a\n" +
			"file for image --base on another machine. It needs Linux, mmdebstrap, mksquashfs and veritysetup, but not root.",
		Example: "  kubekiln base cluster.yaml --refresh\n  kubekiln base cluster.yaml --arch arm64 --out base-arm64.tar",
		Args:    cobra.ExactArgs(1),
	}
	out := cmd.Flags().String("out", "", "also copy the base to `FILE`")
	arch := cmd.Flags().String("arch", "", "the architecture, `amd64` or arm64 (default: that of the first node)")
	refresh := cmd.Flags().Bool("refresh", false, "use Debian's current packages, even if the cache has a base")
	artifacts := addArtifactsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *arch != "" && *arch != "amd64" && *arch != "arm64" {
			return fmt.Errorf("--arch %s: use amd64 or arm64", *arch)
		}
		if err := image.CheckBaseReplaceable(*out); err != nil {
			return fmt.Errorf("--out replaces only an earlier base: %w", err)
		}
		c, err := cluster.Load(args[0])
		if err != nil {
			return err
		}
		if err := useArtifacts(c, *artifacts); err != nil {
			return err
		}
		set, err := project.ResolveRelease(c)
		if err != nil {
			return err
		}
		path, err := baseos.EnsureCached(cmd.Context(), baseos.Options{
			Cluster: c, Release: set, Arch: cmp.Or(*arch, c.Nodes[0].Arch), Refresh: *refresh, Progress: progress.New(cmd.ErrOrStderr()),
		})
		if err != nil {
			return err
		}
		if *out != "" {
			if err := gitignore.IgnorePath(c.Dir, *out, atomicfile.TempPattern); err != nil {
				return err
			}
			if err := image.CopyBase(cmd.Context(), *out, path); err != nil {
				return fmt.Errorf("write %s: %w", *out, err)
			}
		}
		fmt.Fprintln(cmd.OutOrStdout(), cmp.Or(*out, path))
		return nil
	}
	return cmd
}
