package ignition

import (
	"fmt"

	"github.com/clarketm/json"
	"github.com/coreos/ignition/v2/config/v3_3/types"

	"github.com/kubekiln/kubekiln/machine"
)

// Render returns the Ignition config of a machine. It is safe for concurrent use.
func Render(m *machine.Machine) ([]byte, error) {
	links, err := m.Links()
	if err != nil {
		return nil, err
	}
	var c types.Config
	c.Ignition.Version = types.MaxVersion.String()
	for _, f := range m.Files {
		file := types.File{Node: newNode(f.Path, f.Owner)}
		file.Mode, file.Contents.Source = new(int(f.Mode.Perm())), new(encodeDataURL(f.Content))
		c.Storage.Files = append(c.Storage.Files, file)
	}
	for _, l := range links {
		c.Storage.Links = append(c.Storage.Links,
			types.Link{Node: newNode(l.Path, machine.Owner{}), LinkEmbedded1: types.LinkEmbedded1{Target: &l.Target}})
	}
	for _, u := range m.Units {
		// The links are not sufficient: Fedora's first boot disables every unit that no preset enables.
		c.Systemd.Units = append(c.Systemd.Units, types.Unit{
			Name: u.Name, Contents: nilIfZero(u.Content), Enabled: nilIfZero(u.Enabled), Mask: nilIfZero(u.Masked),
		})
	}
	for _, u := range m.Users {
		user := types.PasswdUser{Name: u.Name, Shell: new(machine.LoginShell)}
		for _, key := range u.SSHKeys {
			user.SSHAuthorizedKeys = append(user.SSHAuthorizedKeys, types.SSHAuthorizedKey(key))
		}
		c.Passwd.Users = append(c.Passwd.Users, user)
	}
	if report := validateConfig(c); report.IsFatal() {
		return nil, fmt.Errorf("generate the Ignition config: %s", report)
	}
	// This is Butane's JSON encoder. Unlike encoding/json, it omits empty sections.
	return json.Marshal(c)
}

func newNode(path string, owner machine.Owner) types.Node {
	return types.Node{
		Path: path, Overwrite: new(true),
		User: types.NodeUser{ID: nilIfZero(owner.UID)}, Group: types.NodeGroup{ID: nilIfZero(owner.GID)},
	}
}

func nilIfZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
