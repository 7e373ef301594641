package slotupdate

import (
	"cmp"
	"errors"
	"fmt"
)

// ImmutableSettings are the settings that a machine's data depends on, so that they cannot change in place.
// Installed nodes store and report the JSON keys, which must therefore never change.
type ImmutableSettings struct {
	Role              string `json:"role,omitzero"`
	PodRange          string `json:"pod range,omitzero"`
	ServiceRange      string `json:"Service range,omitzero"`
	EtcdAddress       string `json:"etcd address,omitzero"`
	EtcdDataDirectory string `json:"etcd data folder,omitzero"`
}

// CheckChange returns an error that names the first setting whose value in target differs.
func (s ImmutableSettings) CheckChange(target ImmutableSettings) error {
	if s.Role == target.Role && s.EtcdDataDirectory == "" && target.EtcdDataDirectory != "" {
		return errors.New("a node cannot become an etcd member in place")
	}
	for _, setting := range []struct{ name, current, target string }{
		{"role", s.Role, target.Role},
		{"pod range", s.PodRange, target.PodRange},
		{"Service range", s.ServiceRange, target.ServiceRange},
		{"etcd address", s.EtcdAddress, target.EtcdAddress},
		{"etcd data directory", s.EtcdDataDirectory, target.EtcdDataDirectory},
	} {
		if setting.current != setting.target {
			return fmt.Errorf("the %s cannot change in place, from %s to %s", setting.name, cmp.Or(setting.current, "none"), cmp.Or(setting.target, "none"))
		}
	}
	return nil
}
