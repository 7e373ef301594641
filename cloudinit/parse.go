package cloudinit

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
	"github.com/kubekiln/kubekiln/machine"
)

// Parse returns the hostname, files, units and users of userData that this package generated, gzipped or not. For the
// output of RenderPointer, the error is a *machine.RemoteConfigError.
func Parse(userData []byte) (*machine.Machine, error) {
	m, err := parseUserData(userData)
	if err != nil {
		return nil, fmt.Errorf("parse cloud-init user data: %w", err)
	}
	return m, nil
}

func parseUserData(data []byte) (*machine.Machine, error) {
	data, err := unwrapUserData(data)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(data, []byte(cloudConfigHeader)) {
		return nil, errors.New("missing #cloud-config header")
	}
	var c cloudConfig
	if err := yaml.Unmarshal(data, &c); err != nil {
		return nil, redact.YAMLError(err)
	}
	for _, command := range c.Commands {
		if command.isFetchConfig() {
			args := command[len(fetchConfigCommand):]
			return nil, &machine.RemoteConfigError{URL: args[0], Hash: "sha256-" + args[1]}
		}
	}
	m := &machine.Machine{Hostname: string(c.Hostname)}
	for _, u := range c.Users {
		if u.Name == "" {
			continue
		}
		account := machine.User{Name: string(u.Name)}
		for _, key := range u.Keys {
			account.SSHKeys = append(account.SSHKeys, string(key))
		}
		m.Users = append(m.Users, account)
	}
	owners, units := parseCommands(c.Commands)
	for _, f := range c.Files {
		decoded, err := f.decode()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
		if path.Dir(decoded.Path) == machine.UnitDir && !decoded.IsSecret() {
			units.getOrCreate(path.Base(decoded.Path)).Content = string(decoded.Content)
			continue
		}
		decoded.Owner = owners[decoded.Path]
		m.Files = append(m.Files, decoded)
	}
	for _, name := range slices.Sorted(maps.Keys(units)) {
		m.Units = append(m.Units, *units[name])
	}
	return m, nil
}

func (f file) decode() (machine.File, error) {
	mode, err := strconv.ParseUint(cmp.Or(string(f.Permissions), strconv.FormatUint(defaultMode, 8)), 8, 9)
	out := machine.File{Path: string(f.Path), Content: []byte(f.Content), Mode: fs.FileMode(mode)}
	if err == nil && f.Encoding != "" {
		out.Content, err = base64.StdEncoding.DecodeString(string(f.Content))
	}
	return out, err
}

type unitsByName map[string]*machine.Unit

func (units unitsByName) getOrCreate(name string) *machine.Unit {
	if units[name] == nil {
		units[name] = &machine.Unit{Name: name}
	}
	return units[name]
}

// parseCommands returns the owner of each path, and the units that are enabled or masked.
func parseCommands(commands []command) (map[string]machine.Owner, unitsByName) {
	owners, units := map[string]machine.Owner{}, unitsByName{}
	for _, c := range commands {
		if args := c.trimPrefix(chownPrefix); len(args) > 0 {
			var owner machine.Owner
			if _, err := fmt.Sscanf(args[0], "%d:%d", &owner.UID, &owner.GID); err != nil {
				continue
			}
			for _, file := range args[1:] {
				owners[file] = owner
			}
		}
		for _, file := range c.trimPrefix(symlinkPrefix.withArgs(machine.MaskTarget)) {
			units.getOrCreate(path.Base(file)).Masked = true
		}
		for _, name := range c.trimPrefix(startUnitsPrefix) {
			units.getOrCreate(name).Enabled = true
		}
	}
	return owners, units
}

// trimPrefix returns the arguments that follow prefix, or nil if c does not start with prefix.
func (c command) trimPrefix(prefix command) []string {
	if len(c) < len(prefix) || !slices.Equal(c[:len(prefix)], prefix) {
		return nil
	}
	return c[len(prefix):]
}
