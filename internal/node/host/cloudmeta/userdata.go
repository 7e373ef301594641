//go:build linux

package cloudmeta

import (
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host/configdrive"
)

// Source is the location of a machine's user data, for Ignition. The zero value means that none has been found yet.
type Source struct {
	// Provider is Ignition's name for the platform, or "file" when Config is the user data.
	Provider string
	Config   []byte
}

// FindUserData locates the user data. It prefers a config drive that contains an Ignition config, and falls back to the platform's
// provider.
func (m Machine) FindUserData() (Source, error) {
	for _, location := range [][2]string{{configdrive.OpenStackLabel, "openstack/latest/user_data"}, {configdrive.SeedLabel, "user-data"}} {
		data, err := configdrive.Read(location[0], location[1])
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Source{}, err
		}
		if json.Valid(data) {
			return Source{"file", data}, nil
		}
	}
	return getPlatformSource(m.Platform.Spec()), nil
}

func getPlatformSource(platform cluster.PlatformSpec) Source {
	if platform.UserDataPath == "" {
		return Source{Provider: platform.IgnitionProvider}
	}
	pointer := `{"ignition":{"version":"3.3.0","config":{"replace":{"source":"` + MetadataURL + platform.UserDataPath + `"}}}}`
	return Source{"file", []byte(pointer)}
}
