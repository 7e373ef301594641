package host

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// Env contains the values that a machine discovers at boot and passes to its units in config.EnvFile.
type Env struct {
	Name       string
	Addresses  []netip.Addr
	ProviderID string
}

// WriteEnv writes config.EnvFile. The values must be safe to write unquoted in an environment file.
func (r Root) WriteEnv(env Env) error {
	ips := make([]string, len(env.Addresses))
	for i, ip := range env.Addresses {
		ips[i] = ip.String()
	}
	return r.WriteText(config.EnvFile,
		fmt.Sprintf("NODE_NAME=%s\nNODE_IP=%s\nPROVIDER_ID=%s\n", env.Name, strings.Join(ips, ","), env.ProviderID))
}

// NodeName returns the name in config.EnvFile.
func (r Root) NodeName() (string, error) {
	text, err := r.Read(config.EnvFile)
	if err != nil {
		return "", err
	}
	for line := range strings.FieldsSeq(text) {
		if name, ok := strings.CutPrefix(line, "NODE_NAME="); ok {
			return name, nil
		}
	}
	return "", fmt.Errorf("%s does not set NODE_NAME: kubekiln-prepare.service must run first", config.EnvFile)
}
