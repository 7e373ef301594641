package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/node/etcdmember"
	"github.com/kubekiln/kubekiln/internal/node/host/await"
	"github.com/kubekiln/kubekiln/internal/node/setup/firewall"
	"github.com/kubekiln/kubekiln/internal/node/setup/kubeletcert"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// listCommands returns every command. The ones that compile only for Linux are in listPlatformCommands.
func listCommands() []*cobra.Command {
	return append([]*cobra.Command{
		newAwaitCommand(),
		newConfigCommand("etcd", "Decide how etcd starts, respond to its peers and take snapshots", etcdmember.Run),
		newConfigCommand("etcd-access", "Request access for this control plane from the firewall of each etcd node", etcdmember.RunAdmissionRenewal),
		newFirewallCommand(),
		newConfigCommand("join", "Obtain a kubelet certificate that the API accepts", func(ctx context.Context, _ *config.Node) error {
			return kubeletcert.Run(ctx, "/")
		}),
	}, listPlatformCommands()...)
}

func newAwaitCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "await", Short: "Wait until a credential exists and the API is ready", Args: cobra.NoArgs}
	kubeconfig := cmd.Flags().String("kubeconfig", config.KubeletKubeconfig, "the credential's kubeconfig `FILE`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return await.APIReady(cmd.Context(), *kubeconfig)
	}
	return cmd
}

func newFirewallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "firewall",
		Short: "Apply the node's firewall and masquerading rules",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return firewall.Apply(cmd.Context(), "/") },
	}
}
