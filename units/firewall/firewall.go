// Package firewall generates a machine's default-deny host firewall. One rule table is rendered for nftables, iptables
// or firewalld, so that all three backends accept the same traffic.
package firewall

import (
	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

// RenderFiles returns the rule files of a machine with the given role and settings.
func RenderFiles(c *cluster.Cluster, role string, m *cluster.Machine) ([]machine.File, error) {
	var files []machine.File
	if c.Network.CNI == cluster.CNIBuiltin {
		files = append(files, newRuleFile(config.MasqueradeRules, renderMasqueradeTable(c.Network.Pods)))
	}
	chains := policy{input: buildInputRules(c, role, m), forward: buildForwardRules(c, m)}
	kind := m.Firewall.Type
	if kind == cluster.FirewallNftables || kind == cluster.FirewallAuto {
		files = append(files, newRuleFile(config.NftablesRules, chains.renderNftables()))
	}
	if kind == cluster.FirewallIptables {
		files = append(files,
			newRuleFile(config.IptablesRules, chains.renderIptables(ipv4)),
			newRuleFile(config.IP6tablesRules, chains.renderIptables(ipv6)))
	}
	if kind == cluster.FirewallFirewalld || kind == cluster.FirewallAuto && m.OS.HasPackages() {
		firewalldFiles, err := chains.renderFirewalld(m.Firewall.Zone)
		if err != nil {
			return nil, err
		}
		files = append(files, firewalldFiles...)
	}
	return files, nil
}

// ListPackages lists the packages that m needs to apply its rule files. kube-proxy also needs nft.
func ListPackages(m *cluster.Machine) []config.Package {
	packages := []config.Package{{Command: "nft", Apt: "nftables", DNF: "nftables"}}
	switch m.Firewall.Type {
	case cluster.FirewallIptables:
		packages = append(packages, config.Package{Command: "iptables-restore", Apt: "iptables", DNF: "iptables-nft"})
	case cluster.FirewallFirewalld:
		packages = append(packages, config.Package{Command: "firewall-cmd", Apt: "firewalld", DNF: "firewalld"})
	}
	return packages
}

func newRuleFile(path, content string) machine.File {
	return machine.File{Path: path, Content: []byte(content), Mode: 0o644}
}
