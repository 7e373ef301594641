package slots

import (
	"encoding/json"
	"fmt"
	"os"
	"path"

	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// ReadIgnitionConfig returns the Ignition config in the slot name.
func (m *Machine) ReadIgnitionConfig(name layout.Slot) (data []byte, err error) {
	err = m.WithDisk(os.O_RDONLY, func(d *Disk) error {
		archive, err := d.OpenArchive(name)
		if err == nil {
			data, err = archive.ReadMember(slot.FileConfig)
		}
		return err
	})
	return data, err
}

// ReadInactiveConfig returns the node config in the inactive slot. nodeName selects it in a role's config that has several
// identities.
func (m *Machine) ReadInactiveConfig(nodeName string) (*config.Node, error) {
	var node config.Node
	ignitionConfig, err := m.ReadIgnitionConfig(m.Booted.Slot.Other())
	if err == nil {
		err = decodeNodeConfig(ignitionConfig, nodeName, &node)
	}
	if err != nil {
		return nil, fmt.Errorf("read the node config of slot %s: %w", m.Booted.Slot.Other(), err)
	}
	return &node, nil
}

func decodeNodeConfig(ignitionConfig []byte, nodeName string, node *config.Node) error {
	parsed, err := ignition.Parse(ignitionConfig)
	if err != nil {
		return err
	}
	for _, file := range parsed.Files {
		if file.Path == config.Path || file.Path == path.Join(config.IdentitiesDir, nodeName, config.Path) {
			return json.Unmarshal(file.Content, node)
		}
	}
	return fmt.Errorf("the Ignition config has no file %s", config.Path)
}
