package firewall

import (
	"fmt"
	"net/netip"
	"strings"
)

var nftFamily = map[family]string{ipv4: "ip", ipv6: "ip6"}

func (p policy) renderNftables() string {
	common := []string{"ct state established,related accept", "ct status dnat accept", "iif lo accept", "ct state invalid drop"}
	return renderNftTable("kubekiln",
		renderNftChain("input", "filter hook input priority filter; policy drop", common, p.input),
		renderNftChain("forward", "filter hook forward priority filter; policy drop", common, p.forward))
}

// renderMasqueradeTable translates pod addresses to the node's address for traffic that leaves the pod network. Random
// source ports prevent two pods from racing for the same port.
func renderMasqueradeTable(pods []netip.Prefix) string {
	var lines []string
	for _, f := range (rule{from: pods}).listFamilies() {
		lines = append(lines, fmt.Sprintf("%[1]s saddr %[2]s %[1]s daddr != %[2]s masquerade fully-random",
			nftFamily[f], renderNftSet(f.formatPrefixes(pods))))
	}
	return renderNftTable("kubekiln-masquerade", renderNftChain("postrouting", "nat hook postrouting priority srcnat", lines, nil))
}

// renderNftTable replaces one table in one transaction. Declaring the table first lets the deletion succeed at boot.
func renderNftTable(name string, chains ...string) string {
	return fmt.Sprintf("table inet %[1]s\ndelete table inet %[1]s\ntable inet %[1]s {\n%s}\n", name, strings.Join(chains, ""))
}

func renderNftChain(name, hook string, leadingRules []string, rules []rule) string {
	lines := append([]string{"type " + hook + ";"}, leadingRules...)
	for _, r := range rules {
		for _, f := range r.listFamilies() {
			lines = append(lines, renderNftRule(r, f))
		}
	}
	return "\tchain " + name + " {\n\t\t" + strings.Join(lines, "\n\t\t") + "\n\t}\n"
}

func renderNftRule(r rule, f family) string {
	var tokens []string
	if len(r.from) > 0 {
		tokens = append(tokens, nftFamily[f], "saddr", renderNftSet(f.formatPrefixes(r.from)))
	}
	if len(r.to) > 0 {
		tokens = append(tokens, nftFamily[f], "daddr", renderNftSet(f.formatPrefixes(r.to)))
	}
	if len(r.ports) > 0 {
		tokens = append(tokens, r.protocol, "dport", renderNftSet(r.formatPorts()))
	} else if r.protocol != "" {
		tokens = append(tokens, "meta l4proto", r.protocol)
	}
	verdict := "accept"
	if r.drop {
		verdict = "drop"
	}
	return strings.Join(append(tokens, verdict, `comment "`+r.name+`"`), " ")
}

func renderNftSet(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	return "{ " + strings.Join(values, ", ") + " }"
}
