package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/provision/netboot"
)

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve FILE --interface IF",
		Short: "Boot and install machines over the network",
		Long: "Boot and install machines over the network: BIOS PXE, UEFI PXE and UEFI HTTP. It works beside the site's\n" +
			"DHCP server, assigns no addresses, and needs Linux and permission to bind ports 67 and 69.\n\n" +
			"A node is identified by its MAC. Its config is served only to its declared address, and only until it is installed.\n" +
			"Without --interface, --rearm and --reinstall act on a serve that is running, or on the next one.",
		Example: "  sudo kubekiln serve cluster.yaml --interface eth0\n" +
			"  sudo kubekiln serve cluster.yaml --interface eth0 --unlisted-role worker\n" +
			"  sudo kubekiln serve cluster.yaml --rearm cp2",
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	device := flags.String("interface", "", "the network interface `IF` to serve on")
	port := flags.Uint16("http-port", 8080, "the HTTP `PORT`")
	rearm := flags.StringSlice("rearm", nil, "serve an installed `NODE`'s config again, for a new disk")
	reinstall := flags.StringSlice("reinstall", nil, "rearm `NODE`, a name or a MAC, and erase its system disk at its next network boot")
	role := addUnlistedRoleFlag(cmd)
	source := addImageSourceFlags(cmd)
	cmd.MarkFlagsOneRequired("interface", "rearm", "reinstall")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, logger := cmd.Context(), log.New(cmd.OutOrStdout(), "", log.Ltime)
		state := netboot.State(filepath.Join(filepath.Dir(args[0]), netboot.StateFile))
		if len(*rearm)+len(*reinstall) > 0 {
			if err := rearmNodes(ctx, args[0], state, *rearm, *reinstall, logger); err != nil || !flags.Changed("interface") {
				return err
			}
		}
		if _, err := state.GetEntry(netboot.Identity{}); err != nil {
			return err
		}
		sockets, err := netboot.Listen(ctx, *device, *port)
		if err != nil {
			return err
		}
		defer sockets.Close()
		reporter := progress.New(cmd.ErrOrStderr())
		defer reporter.FinishStep()
		p, builder, err := source.openProjectAndBuilder(cmd, args[0], reporter)
		if err != nil {
			return err
		}
		defer builder.Close()
		targets, err := netboot.SelectTargets(p, *role, netboot.GetUnservableReason, reporter)
		if err != nil {
			return err
		}
		if err := syncState(ctx, state, p.Cluster, logger); err != nil {
			return err
		}
		server := &netboot.Server{State: state, Log: logger.Printf}
		if err := server.Load(ctx, p, builder, targets); err != nil {
			return err
		}
		reporter.FinishStep()
		logger.Printf("Serving on %s at %s. Power the machines on; Ctrl-C stops.", *device, sockets.URL(sockets.IPv4))
		return server.Serve(ctx, sockets)
	}
	return cmd
}

func addUnlistedRoleFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("unlisted-role", "", "boot every machine with an unlisted MAC as this worker `ROLE` (default: none)")
}

// syncState records the nodes' MACs in state. It fails if state cannot be written, as every report would.
func syncState(ctx context.Context, state netboot.State, c *cluster.Cluster, logger *log.Logger) error {
	markedInstalled, err := state.Sync(ctx, c.Nodes)
	if err == nil && len(markedInstalled) > 0 {
		logger.Printf("%s lists an installed node that is not in the cluster file and may have been renamed, so these now count as installed: %s. "+
			"Use --rearm for any that is not.", state, strings.Join(markedInstalled, ", "))
	}
	return err
}

// resolveMachine returns the identity of the node with a name or MAC, or of the unlisted machine with a MAC.
func resolveMachine(c *cluster.Cluster, nameOrMAC string, reinstall bool) (netboot.Identity, error) {
	hardware, err := net.ParseMAC(nameOrMAC)
	mac := cluster.MAC(hardware.String())
	index := slices.IndexFunc(c.Nodes, func(n cluster.Node) bool { return n.Name == nameOrMAC || slices.Contains(n.MACs, mac) })
	if index < 0 {
		if err != nil || len(hardware) != 6 {
			return netboot.Identity{}, fmt.Errorf("the cluster has no node named %q", nameOrMAC)
		}
		return netboot.Identity{MACs: []cluster.MAC{mac}}, nil
	}
	n := &c.Nodes[index]
	switch {
	case reinstall && len(n.MACs) == 0:
		return netboot.Identity{}, fmt.Errorf("the node %s has no mac, so its machine counts as unlisted: pass that machine's MAC to --reinstall", n.Name)
	case reinstall && n.Ephemeral:
		return netboot.Identity{}, fmt.Errorf("the node %s is ephemeral, so it has no system disk to reinstall", n.Name)
	}
	return netboot.Identity{Name: n.Name, MACs: n.MACs}, nil
}

func rearmNodes(ctx context.Context, file string, state netboot.State, rearm, reinstall []string, logger *log.Logger) error {
	c, err := cluster.Load(file)
	if err != nil {
		return err
	}
	names := slices.Concat(rearm, reinstall)
	machines := make([]netboot.Identity, len(names))
	for i, name := range names {
		if machines[i], err = resolveMachine(c, name, i >= len(rearm)); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	if err := syncState(ctx, state, c, logger); err != nil {
		return err
	}
	if err := state.Rearm(ctx, machines[:len(rearm)], machines[len(rearm):]); err != nil {
		return err
	}
	logger.Printf("Rearmed %s.", formatList(names))
	if len(reinstall) > 0 {
		logger.Printf("The next network boot erases the system disk of %s, once. --rearm cancels that.", formatList(reinstall))
	}
	return nil
}
