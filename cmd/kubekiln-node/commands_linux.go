package main

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/node/agent"
	"github.com/kubekiln/kubekiln/internal/node/host/unitreport"
	"github.com/kubekiln/kubekiln/internal/node/setup/fetch"
	"github.com/kubekiln/kubekiln/internal/node/setup/identity"
	"github.com/kubekiln/kubekiln/internal/node/setup/preload"
	"github.com/kubekiln/kubekiln/internal/node/setup/prepare"
	"github.com/kubekiln/kubekiln/internal/node/slots/trialboot"
	"github.com/kubekiln/kubekiln/internal/node/slots/updateserver"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
)

func listPlatformCommands() []*cobra.Command {
	return []*cobra.Command{
		newConfigCommand("agent", "Run the pod network, certificate renewal and the control-plane controllers", func(ctx context.Context, n *config.Node) error {
			return agent.Run(ctx, "/", n)
		}),
		newConfigCommand("disks", "Format blank data disks, and mount them or add them to their volume group", func(ctx context.Context, n *config.Node) error {
			return trialboot.SetUpDisks(ctx, "/", n)
		}),
		newConfigCommand("fetch", "Download, verify and install the node's binaries", fetch.Run),
		newConfigCommand("identify", "Determine which of a role's named nodes this machine is", func(ctx context.Context, n *config.Node) error {
			return identity.Run(ctx, "/", n.Identities)
		}),
		newConfigCommand("import-images", "Import the preloaded images into containerd", func(ctx context.Context, n *config.Node) error {
			imported, err := preload.Run(ctx, "/", n.RuntimeSocket)
			if imported > 0 && err == nil {
				console.Printf(console.ImagesImported, "container images are imported")
			}
			return err
		}),
		newConfigCommand("prepare", "Determine the node's name, addresses and certificates", func(ctx context.Context, n *config.Node) error {
			if err := trialboot.Prepare(ctx, "/", n); err != nil {
				return err
			}
			return prepare.Run(ctx, "/", n)
		}),
		newReportCommand(),
		newSlotCommand(),
	}
}

func newReportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "report UNIT",
		Short: "Print the reason for a unit's failure to the console (for ExecStopPost)",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := unitreport.RecordFailure(cmd.Context(), "/", unitreport.Exit{
				Unit: args[0], Result: os.Getenv("SERVICE_RESULT"), Code: os.Getenv("EXIT_CODE"),
				Status: os.Getenv("EXIT_STATUS"), Invocation: os.Getenv("INVOCATION_ID"),
			})
			if text == "" {
				return err
			}
			device, err := os.OpenFile("/dev/console", os.O_WRONLY|syscall.O_NOCTTY, 0)
			if err != nil {
				return fmt.Errorf("report on %s: %w", args[0], err)
			}
			defer device.Close()
			_, err = device.WriteString(text)
			return err
		},
	}
}

func newSlotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   slotupdate.SlotCommand,
		Short: "Write, verify or trial-boot the inactive slot, as kubekiln upgrade requests on standard input",
		Args:  cobra.NoArgs,
	}
	useTLS := cmd.Flags().Bool(slotupdate.TLSFlag, false, "authenticate this node and the workstation, and encrypt the request")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		server, err := updateserver.OpenHost()
		if err != nil {
			return err
		}
		if *useTLS {
			return server.ServeTLS(cmd.Context(), os.Stdin, os.Stdout)
		}
		return server.Serve(cmd.Context(), os.Stdin, os.Stdout)
	}
	return cmd
}
