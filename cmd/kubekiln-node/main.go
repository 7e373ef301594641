// Command kubekiln-node runs on a node and performs the setup that cannot be determined before boot.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/lib/version"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

func main() {
	// The journal adds timestamps, and the console needs none.
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubekiln-node",
		Short:         "The helper that kubekiln's units run on a node",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(listCommands()...)
	return root
}

// newConfigCommand returns a command that takes no arguments and calls run with the node config.
func newConfigCommand(name, short string, run func(context.Context, *config.Node) error) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	path := cmd.Flags().String("plan", config.Path, "the node config `FILE`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		n, err := config.Load(*path)
		if err != nil {
			return err
		}
		return run(cmd.Context(), n)
	}
	return cmd
}
