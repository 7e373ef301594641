package ignition

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_3/types"
	"github.com/vincent-petithory/dataurl"

	"github.com/kubekiln/kubekiln/internal/lib/gzip"
	"github.com/kubekiln/kubekiln/machine"
)

// Parse returns the hostname, files, units and users of a config that Render or Wrap generated. For the output of
// RenderPointer, the error is a *machine.RemoteConfigError.
func Parse(data []byte) (*machine.Machine, error) {
	c, err := unwrapConfig(data)
	if err != nil {
		return nil, fmt.Errorf("parse the Ignition config: %w", err)
	}
	m := &machine.Machine{}
	for _, f := range c.Storage.Files {
		content, err := decodeResource(f.Contents)
		if err != nil {
			return nil, fmt.Errorf("decode %s in the Ignition config: %w", f.Path, err)
		}
		m.Files = append(m.Files, machine.File{
			Path: f.Path, Content: content, Mode: fs.FileMode(derefOrZero(f.Mode)).Perm(),
			Owner: machine.Owner{UID: derefOrZero(f.User.ID), GID: derefOrZero(f.Group.ID)},
		})
		if f.Path == "/etc/hostname" {
			m.Hostname = strings.TrimSpace(string(content))
		}
	}
	for _, u := range c.Systemd.Units {
		m.Units = append(m.Units, machine.Unit{
			Name: u.Name, Content: derefOrZero(u.Contents), Enabled: derefOrZero(u.Enabled), Masked: derefOrZero(u.Mask),
		})
	}
	for _, u := range c.Passwd.Users {
		user := machine.User{Name: u.Name}
		for _, key := range u.SSHAuthorizedKeys {
			user.SSHKeys = append(user.SSHKeys, string(key))
		}
		m.Users = append(m.Users, user)
	}
	return m, nil
}

func unwrapConfig(data []byte) (types.Config, error) {
	c, err := unmarshalConfig(data)
	if err != nil || c.Ignition.Config.Replace.Source == nil {
		return c, err
	}
	if data, err = decodeResource(c.Ignition.Config.Replace); err != nil {
		return c, err
	}
	return unmarshalConfig(data)
}

func unmarshalConfig(data []byte) (c types.Config, err error) {
	if err = json.Unmarshal(data, &c); err == nil && c.Ignition.Version == "" {
		err = errors.New("missing ignition.version")
	}
	return c, err
}

func decodeResource(r types.Resource) ([]byte, error) {
	source := derefOrZero(r.Source)
	if !strings.HasPrefix(source, "data:") {
		return nil, &machine.RemoteConfigError{URL: source, Hash: derefOrZero(r.Verification.Hash)}
	}
	url, err := dataurl.DecodeString(source)
	if err != nil {
		return nil, err
	}
	if derefOrZero(r.Compression) == "gzip" {
		return gzip.Decompress(url.Data)
	}
	return url.Data, nil
}

func derefOrZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
