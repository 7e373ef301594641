package firewall

import (
	"strings"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// renderIptables returns input for iptables-restore --noflush, which then flushes only the chains declared here.
// Allowed packets use the RETURN target, so that the CNI's rules in the same table still process them.
func (p policy) renderIptables(f family) string {
	lines := []string{"*filter"}
	for _, c := range []struct {
		name  string
		rules []rule
	}{{"INPUT", p.input}, {"FORWARD", p.forward}} {
		chain := config.IptablesChainPrefix + c.name
		appendPrefix := "-A " + chain + " "
		lines = append(lines, ":"+chain+" - [0:0]",
			appendPrefix+"-m conntrack --ctstate ESTABLISHED,RELATED,DNAT -j RETURN",
			appendPrefix+"-i lo -j RETURN",
			appendPrefix+"-m conntrack --ctstate INVALID -j DROP")
		for _, r := range c.rules {
			if !r.appliesToFamily(f) {
				continue
			}
			lines = append(lines, "# "+r.name)
			for _, port := range defaultToWildcard(r.formatPorts()) {
				lines = append(lines, appendPrefix+renderIptablesRule(r, f, port))
			}
		}
		lines = append(lines, appendPrefix+"-j DROP")
	}
	return strings.Join(append(lines, "COMMIT\n"), "\n")
}

func renderIptablesRule(r rule, f family, port string) string {
	target := "RETURN"
	if r.drop {
		target = "DROP"
	}
	var tokens []string
	for _, option := range [][2]string{
		{"-s", strings.Join(f.formatPrefixes(r.from), ",")},
		{"-d", strings.Join(f.formatPrefixes(r.to), ",")},
		{"-p", r.protocol},
		{"--dport", strings.Replace(port, "-", ":", 1)},
		{"-j", target},
	} {
		if option[1] != "" {
			tokens = append(tokens, option[:]...)
		}
	}
	return strings.Join(tokens, " ")
}
