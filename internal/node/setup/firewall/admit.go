package firewall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// admittedFile lists, one per line, the addresses that may connect to etcd although the rule files do not list them.
const admittedFile = config.StateDir + "/etcd-admitted"

var etcdPortRange = fmt.Sprintf("%d-%d", config.EtcdClientPort, config.EtcdPeerPort)

// updateTimeout bounds Admit and Revoke. Their commands wait for locks that other processes hold.
var updateTimeout = time.Minute

// Admit opens etcd's client and peer ports to addr, now and on every later Apply. It allows a member
// whose rules were generated before the cluster was scaled up to accept connections from the new machines.
func Admit(ctx context.Context, root host.Root, addr netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, updateTimeout)
	defer cancel()
	addr = addr.Unmap().WithZone("")
	admittedAddrs, err := readAdmittedAddresses(root)
	if err != nil || slices.Contains(admittedAddrs, addr) {
		return err
	}
	b, err := detectBackend(ctx, root)
	if err != nil || b.kind == noBackend {
		return err
	}
	// Write admittedFile first, so that a concurrent Apply cannot omit addr.
	if err := writeAdmittedAddresses(root, append(admittedAddrs, addr)); err != nil {
		return err
	}
	if err := b.insertAllowRule(ctx, addr); err != nil {
		return errors.Join(err, writeAdmittedAddresses(root, admittedAddrs))
	}
	return nil
}

// Revoke reverses Admit for each admitted address for which isExpired returns true. It does not
// close established connections.
func Revoke(ctx context.Context, root host.Root, isExpired func(netip.Addr) bool) error {
	ctx, cancel := context.WithTimeout(ctx, updateTimeout)
	defer cancel()
	admittedAddrs, err := readAdmittedAddresses(root)
	var remaining, expired []netip.Addr
	for _, addr := range admittedAddrs {
		if isExpired(addr) {
			expired = append(expired, addr)
		} else {
			remaining = append(remaining, addr)
		}
	}
	if err != nil || len(expired) == 0 {
		return err
	}
	b, err := detectBackend(ctx, root)
	if err != nil {
		return err
	}
	if b.kind == firewalld {
		for _, addr := range expired {
			// firewall-cmd exits with 0 if the rule is already absent.
			err = errors.Join(err, b.changeRichRule(ctx, "--remove-rich-rule", addr))
		}
	} else {
		err = b.loadRules(ctx, root, remaining)
	}
	// The file is updated last, so that the next call retries after a failure.
	if err != nil {
		return err
	}
	return writeAdmittedAddresses(root, remaining)
}

func readAdmittedAddresses(root host.Root) ([]netip.Addr, error) {
	text, err := root.Read(admittedFile)
	var addrs []netip.Addr
	for field := range strings.FieldsSeq(text) {
		addr, parseErr := netip.ParseAddr(field)
		addrs, err = append(addrs, addr), cmp.Or(err, parseErr)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", admittedFile, err)
	}
	return addrs, nil
}

func writeAdmittedAddresses(root host.Root, addrs []netip.Addr) error {
	var text strings.Builder
	for _, addr := range addrs {
		fmt.Fprintln(&text, addr)
	}
	return root.WriteText(admittedFile, text.String())
}

// insertAllowRule inserts an allow rule for addr before the rules from the rule files.
func (b backend) insertAllowRule(ctx context.Context, addr netip.Addr) error {
	ip := "ip"
	if addr.Is6() {
		ip = "ip6"
	}
	switch b.kind {
	case nftables:
		return runCommand(ctx, "nft", "insert", "rule", "inet", "kubekiln", "input", ip, "saddr", addr.String(), "tcp", "dport", etcdPortRange, "accept")
	case iptables:
		return runCommand(ctx, ip+"tables", "--wait", "--insert", config.IptablesChainPrefix+"INPUT",
			"-s", addr.String(), "-p", "tcp", "--dport", strings.Replace(etcdPortRange, "-", ":", 1), "-j", "RETURN")
	case firewalld:
		return b.changeRichRule(ctx, "--add-rich-rule", addr)
	}
	return nil
}

// changeRichRule adds or removes firewalld's rule for addr, depending on option.
func (b backend) changeRichRule(ctx context.Context, option string, addr netip.Addr) error {
	family := "ipv4"
	if addr.Is6() {
		family = "ipv6"
	}
	// The permanent rule survives an operator's firewall-cmd --reload.
	rule := fmt.Sprintf("%s=rule family=%s source address=%s port port=%s protocol=tcp accept", option, family, addr, etcdPortRange)
	return errors.Join(runCommand(ctx, "firewall-cmd", "--zone", b.zone, rule), runCommand(ctx, "firewall-cmd", "--permanent", "--zone", b.zone, rule))
}
