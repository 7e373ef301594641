package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/mirror"
)

func newPush() *cobra.Command {
	return &cobra.Command{
		Use:   "push FILE DIR",
		Short: "Copy the images that lock --mirror collected to your registry",
		Long: "Copy the images that lock --mirror collected in DIR to the registry that nodes try first: a mirror in\n" +
			"registries, or else images.repository. Digests are preserved. Nothing is sent to any other registry.",
		Example: "  kubekiln push cluster.yaml mirror",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := cluster.Load(args[0])
			if err != nil {
				return err
			}
			pushedCount := 0
			skipped, err := mirror.Push(cmd.Context(), c, args[1], func(name string) {
				pushedCount++
				fmt.Fprintln(cmd.OutOrStdout(), "Pushed", name)
			})
			if err != nil {
				return err
			}
			for _, name := range skipped {
				fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s was not pushed, since it is not in images.repository and its registry has no mirror.\n", name)
			}
			if pushedCount == 0 {
				return errors.New("no image has a destination registry; set images.repository or a mirror in registries, and run lock --mirror again")
			}
			return nil
		},
	}
}
