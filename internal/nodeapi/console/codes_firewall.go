package console

// FirewallConflict means that firewalld is running in addition to the configured firewall backend.
const FirewallConflict Code = "firewall.conflict"
