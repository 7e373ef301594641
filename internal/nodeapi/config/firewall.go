package config

// The files that the firewall command applies. A machine has those of its backend, or those of both nftables and firewalld
// if the backend is selected at boot.
const (
	FirewallDir = "/etc/kubekiln/firewall"
	// MasqueradeRules is an nft script that is applied with every backend.
	MasqueradeRules = FirewallDir + "/masquerade.nft"
	NftablesRules   = FirewallDir + "/filter.nft"
	IptablesRules   = FirewallDir + "/rules.v4"
	IP6tablesRules  = FirewallDir + "/rules.v6"
	// FirewalldZone contains the name of the zone whose file defines the rules.
	FirewalldZone = FirewallDir + "/firewalld-zone"
)

// IptablesChainPrefix followed by INPUT or FORWARD is the name of the chain that the built-in chain jumps to.
const IptablesChainPrefix = "KUBEKILN-"
