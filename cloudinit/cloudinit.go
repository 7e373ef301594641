// Package cloudinit serializes a machine as cloud-init's user data, meta-data and network-config, and parses that user data.
package cloudinit

import (
	"crypto/sha256"
	"fmt"

	"github.com/kubekiln/kubekiln/machine"
)

// Seed contains the files of a NoCloud seed. Cloud platforms accept only UserData.
type Seed struct {
	UserData []byte
	MetaData []byte
	// NetworkConfig is nil when cloud-init's default, DHCP, is sufficient.
	NetworkConfig []byte
}

// Render returns the seed of a machine.
func Render(m *machine.Machine) (Seed, error) {
	var s Seed
	config, err := newCloudConfig(m)
	if err != nil {
		return s, err
	}
	if s.UserData, err = marshalDocument(cloudConfigHeader, config); err != nil {
		return s, err
	}
	if m.Network != nil {
		if s.NetworkConfig, err = marshalDocument("", newNetworkConfig(m.Network)); err != nil {
			return s, err
		}
	}
	// cloud-init provisions once per instance-id, so a changed seed needs a new one.
	id := sha256.New()
	id.Write(s.UserData)
	id.Write(s.NetworkConfig)
	s.MetaData, err = marshalDocument("", metaData{
		InstanceID: yamlString(fmt.Sprintf("kubekiln-%x", id.Sum(nil)[:8])),
		Hostname:   yamlString(m.Hostname),
	})
	return s, err
}

type metaData struct {
	InstanceID yamlString `yaml:"instance-id"`
	// Hostname is empty in a role's seed, because all machines of the role would share it.
	Hostname yamlString `yaml:"local-hostname,omitempty"`
}
