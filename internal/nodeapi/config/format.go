package config

import "fmt"

// Format is a JSON format that two releases exchange during an in-place upgrade. Each has its own version.
//
// A new optional field keeps the version, since readers ignore unknown fields. Any other change increments it,
// and the reader must still convert every earlier version.
type Format struct {
	Name string
	// Version is the version that this release writes, and the highest that it reads.
	Version int
}

// ConfigFormat is the format of Node. It is read by the kubekiln-node of the same release.
var ConfigFormat = Format{Name: "node config", Version: 1}

// CheckVersion returns an error unless this release reads the given version of the format.
func (f Format) CheckVersion(version int) error {
	switch {
	case version < 1:
		return fmt.Errorf("the %s has no valid format version: got %d", f.Name, version)
	case version > f.Version:
		return fmt.Errorf("the %s has format version %d, and this release reads versions up to %d; use a newer kubekiln", f.Name, version, f.Version)
	}
	return nil
}
