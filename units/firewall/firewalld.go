package firewall

import (
	"encoding/xml"
	"fmt"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

// firewalldObject is a zone or a policy, as firewalld.zone(5) and firewalld.policy(5) describe them.
type firewalldObject struct {
	XMLName xml.Name
	Target  string        `xml:"target,attr"`
	Ingress *zoneName     `xml:"ingress-zone"`
	Egress  *zoneName     `xml:"egress-zone"`
	Sources []richAddress `xml:"source"`
	Rules   []richRule    `xml:"rule"`
}

type zoneName struct {
	Name string `xml:"name,attr"`
}

type richRule struct {
	Family      string        `xml:"family,attr,omitempty"`
	Priority    int           `xml:"priority,attr"`
	Source      *richAddress  `xml:"source"`
	Destination *richAddress  `xml:"destination"`
	Port        *richPort     `xml:"port"`
	Protocol    *richProtocol `xml:"protocol"`
	Accept      *struct{}     `xml:"accept"`
	Drop        *struct{}     `xml:"drop"`
}

type richAddress struct {
	Address string `xml:"address,attr"`
}

type richPort struct {
	Port     string `xml:"port,attr"`
	Protocol string `xml:"protocol,attr"`
}

type richProtocol struct {
	Value string `xml:"value,attr"`
}

// renderFirewalld defines the zone, whose default services would otherwise be open, and a forwarding policy. The
// zone's target applies to a packet that matches no rule of the policy.
func (p policy) renderFirewalld(zone string) ([]machine.File, error) {
	anyZone := &zoneName{"ANY"}
	// firewalld 2 applies no policy between two unassigned interfaces, such as those of pods, unless a zone matches the
	// packet by its source address.
	allSources := []richAddress{{"0.0.0.0/0"}, {"::/0"}}
	files := []machine.File{newRuleFile(config.FirewalldZone, zone+"\n")}
	for _, object := range []struct {
		path string
		firewalldObject
	}{
		{"zones/" + zone, firewalldObject{XMLName: xml.Name{Local: "zone"}, Target: "DROP", Sources: allSources, Rules: buildRichRules(p.input)}},
		{"policies/kubekiln", firewalldObject{
			XMLName: xml.Name{Local: "policy"}, Target: "CONTINUE", Ingress: anyZone, Egress: anyZone, Rules: buildRichRules(p.forward),
		}},
	} {
		text, err := xml.MarshalIndent(object.firewalldObject, "", "\t")
		if err != nil {
			return nil, fmt.Errorf("marshal firewalld %s: %w", object.path, err)
		}
		files = append(files, newRuleFile("/etc/firewalld/"+object.path+".xml", xml.Header+string(text)+"\n"))
	}
	return files, nil
}

// buildRichRules preserves the order of rules with ascending priorities. They start above 0, the priority of the ports
// that an operator adds with firewall-cmd.
func buildRichRules(rules []rule) []richRule {
	var rich []richRule
	priority := 1
	for i, r := range rules {
		if i > 0 && r.drop != rules[i-1].drop {
			priority++
		}
		for _, f := range r.listFamilies() {
			for _, from := range defaultToWildcard(f.formatPrefixes(r.from)) {
				for _, to := range defaultToWildcard(f.formatPrefixes(r.to)) {
					for _, port := range defaultToWildcard(r.formatPorts()) {
						rich = append(rich, newRichRule(r, f, priority, from, to, port))
					}
				}
			}
		}
	}
	return rich
}

func newRichRule(r rule, f family, priority int, from, to, port string) richRule {
	rich := richRule{Priority: priority}
	if f != anyFamily {
		rich.Family = fmt.Sprint("ipv", int(f))
	}
	if from != "" {
		rich.Source = &richAddress{from}
	}
	if to != "" {
		rich.Destination = &richAddress{to}
	}
	if port != "" {
		rich.Port = &richPort{port, r.protocol}
	} else if r.protocol != "" {
		rich.Protocol = &richProtocol{r.protocol}
	}
	if r.drop {
		rich.Drop = &struct{}{}
	} else {
		rich.Accept = &struct{}{}
	}
	return rich
}
