// Package seed writes the CD that provides cloud-init data to a stock OS through the NoCloud data source.
package seed

import (
	"fmt"
	"path"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/iso9660"
)

// Label is the volume label that cloud-init looks for.
const Label = "cidata"

// UserData is the file that contains the cloud-config.
const UserData = "user-data"

// BuildISO returns a seed ISO for s. It also contains artifacts, keyed by download name, at the paths that kubekiln-node searches.
func BuildISO(s cloudinit.Seed, artifacts map[string]extent.Map) (extent.Map, error) {
	files := map[string]extent.Map{UserData: extent.FromBytes(s.UserData), "meta-data": extent.FromBytes(s.MetaData)}
	if len(s.NetworkConfig) > 0 {
		files["network-config"] = extent.FromBytes(s.NetworkConfig)
	}
	for name, content := range artifacts {
		files[path.Join("artifacts", name)] = content
	}
	iso, _, err := iso9660.Volume{Label: Label, Files: files}.Encode()
	if err != nil {
		return extent.Map{}, fmt.Errorf("write the seed: %w", err)
	}
	return iso, nil
}
