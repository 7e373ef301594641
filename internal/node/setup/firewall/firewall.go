// Package firewall applies the machine's firewall rule files. Applying them is idempotent,
// and does not modify rules that other software manages.
package firewall

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// commandTimeout bounds one command. The slowest is the start of firewalld.
const commandTimeout = 30 * time.Minute

type backendKind int

const (
	noBackend backendKind = iota
	nftables
	iptables
	firewalld
)

type backend struct {
	kind              backendKind
	zone              string
	isFirewalldActive bool
}

// detectBackend selects the backend whose rule files exist. If those of two backends exist, it selects
// firewalld if firewalld is running.
func detectBackend(ctx context.Context, root host.Root) (b backend, err error) {
	if b.zone, err = root.Read(config.FirewalldZone); err != nil {
		return b, fmt.Errorf("read the firewalld zone: %w", err)
	}
	switch {
	case isFilePresent(root, config.NftablesRules):
		b.kind = nftables
	case isFilePresent(root, config.IptablesRules):
		b.kind = iptables
	case b.zone == "":
		return b, nil
	}
	_, lookupErr := exec.LookPath("firewall-cmd")
	b.isFirewalldActive = lookupErr == nil && runCommand(ctx, "systemctl", "is-active", "--quiet", "firewalld.service") == nil
	if b.zone != "" && (b.isFirewalldActive || b.kind == noBackend) {
		b.kind = firewalld
	}
	return b, nil
}

// isFilePresent treats a path whose stat fails as present, so that loading it reports the underlying error.
func isFilePresent(root host.Root, path string) bool {
	_, err := os.Stat(root.Path(path))
	return !errors.Is(err, os.ErrNotExist)
}

// Apply loads the rule files, and restores the rules for the addresses that were passed to Admit.
func Apply(ctx context.Context, root host.Root) error {
	if isFilePresent(root, config.MasqueradeRules) {
		if err := runCommand(ctx, "nft", "-f", root.Path(config.MasqueradeRules)); err != nil {
			return err
		}
	}
	b, err := detectBackend(ctx, root)
	if err != nil || b.kind == noBackend {
		return err
	}
	if b.isFirewalldActive && b.kind != firewalld {
		console.Printf(console.FirewallConflict,
			"firewalld is also running and may block cluster traffic; stop firewalld.service, or set firewall.type to firewalld")
	}
	// The rule files are loaded even if the list of admitted addresses is unreadable.
	addrs, err := readAdmittedAddresses(root)
	return errors.Join(err, b.loadRules(ctx, root, addrs))
}

// loadRules replaces the backend's rules with those in the rule files, and then admits addrs.
func (b backend) loadRules(ctx context.Context, root host.Root, addrs []netip.Addr) (err error) {
	switch b.kind {
	case nftables:
		err = runCommand(ctx, "nft", "-f", root.Path(config.NftablesRules))
	case iptables:
		err = errors.Join(applyIptables(ctx, "iptables", root.Path(config.IptablesRules)),
			applyIptables(ctx, "ip6tables", root.Path(config.IP6tablesRules)))
	case firewalld:
		err = applyFirewalld(ctx, b.zone)
	}
	if err != nil {
		return err
	}
	for _, addr := range addrs {
		err = errors.Join(err, b.insertAllowRule(ctx, addr))
	}
	return err
}

func applyFirewalld(ctx context.Context, zone string) error {
	if err := runCommand(ctx, "systemctl", "start", "firewalld.service"); err != nil {
		return err
	}
	// firewalld may have started before cloud-init wrote the files.
	if err := runCommand(ctx, "firewall-cmd", "--reload"); err != nil {
		return err
	}
	return runCommand(ctx, "firewall-cmd", "--set-default-zone", zone)
}

func applyIptables(ctx context.Context, binary, rules string) error {
	if err := runCommand(ctx, binary+"-restore", "--wait", "--noflush", rules); err != nil {
		return err
	}
	for _, chain := range []string{"INPUT", "FORWARD"} {
		managedChain := config.IptablesChainPrefix + chain
		if runCommand(ctx, binary, "--wait", "--check", chain, "-j", managedChain) == nil {
			continue
		}
		if err := runCommand(ctx, binary, "--wait", "--insert", chain, "-j", managedChain); err != nil {
			return err
		}
	}
	return nil
}

func runCommand(ctx context.Context, args ...string) error {
	_, err := command.Run(ctx, commandTimeout, args)
	return err
}
