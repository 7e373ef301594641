package cloudinit

import (
	"encoding/base64"
	"fmt"
	"path"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/machine"
)

const cloudConfigHeader = "#cloud-config\n"

type cloudConfig struct {
	Hostname   yamlString `yaml:"hostname,omitempty"`
	FQDN       yamlString `yaml:"fqdn,omitempty"`
	PreferFQDN bool       `yaml:"prefer_fqdn_over_hostname,omitempty"`
	// Many cloud images enable this, and cloud-init then rewrites /etc/hosts at every boot.
	ManageEtcHosts bool      `yaml:"manage_etc_hosts"`
	Users          []user    `yaml:"users,omitempty"`
	BootCommands   []command `yaml:"bootcmd,omitempty"`
	Files          []file    `yaml:"write_files,omitempty"`
	Commands       []command `yaml:"runcmd,omitempty"`
}

type file struct {
	Path        yamlString `yaml:"path"`
	Permissions yamlString `yaml:"permissions,omitempty"`
	Encoding    yamlString `yaml:"encoding,omitempty"`
	Content     yamlString `yaml:"content"`
}

// defaultMode is the mode that cloud-init assigns to a file without a permissions key.
const defaultMode = 0o644

// user is an account. The zero value represents the image's default account, which receives the cloud's SSH keys.
type user struct {
	Name  yamlString   `yaml:"name"`
	Shell yamlString   `yaml:"shell"`
	Keys  []yamlString `yaml:"ssh_authorized_keys,omitempty"`
}

type userFields user

// MarshalYAML encodes the default account as cloud-init's keyword "default".
func (u user) MarshalYAML() (any, error) {
	if u.Name == "" {
		return "default", nil
	}
	return userFields(u), nil
}

// UnmarshalYAML is the inverse of MarshalYAML.
func (u *user) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return nil
	}
	return node.Decode((*userFields)(u))
}

// newHostConfig returns a config that prevents cloud-init from overwriting the machine's hostname and its /etc/hosts entries.
func newHostConfig(hostname string) cloudConfig {
	return cloudConfig{Hostname: yamlString(hostname), FQDN: yamlString(hostname), PreferFQDN: hostname != ""}
}

func newCloudConfig(m *machine.Machine) (cloudConfig, error) {
	c := newHostConfig(m.Hostname)
	if len(m.Users) > 0 {
		c.Users = []user{{}}
	}
	for _, u := range m.Users {
		c.Users = append(c.Users, user{Name: yamlString(u.Name), Shell: machine.LoginShell, Keys: toYAMLStrings(u.SSHKeys)})
	}
	for _, f := range m.Files {
		c.Files = append(c.Files, newFile(f))
	}
	for _, u := range m.Units {
		if u.Content != "" {
			c.Files = append(c.Files, file{Path: yamlString(path.Join(machine.UnitDir, u.Name)), Content: yamlString(u.Content)})
		}
	}
	c.BootCommands = []command{buildRemoveLinksCommand(c.Files)}
	var err error
	c.Commands, err = buildRunCommands(m)
	return c, err
}

func newFile(f machine.File) file {
	out := file{Path: yamlString(f.Path), Content: yamlString(f.Content)}
	if mode := f.Mode.Perm(); mode != defaultMode {
		out.Permissions = yamlString(fmt.Sprintf("%04o", mode))
	}
	if !utf8.Valid(f.Content) {
		out.Encoding, out.Content = "b64", yamlString(base64.StdEncoding.EncodeToString(f.Content))
	}
	return out
}
