package cloudinit

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/machine"
)

// command is an executable and its arguments. cloud-init shell-quotes each element.
type command []string

// MarshalYAML writes the command on one line.
func (c command) MarshalYAML() (any, error) {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, arg := range c {
		list.Content = append(list.Content, yamlString(arg).toNode())
	}
	return list, nil
}

// The command prefixes that Parse recognizes.
var (
	chownPrefix      = command{"chown"}
	symlinkPrefix    = command{"ln", "-sfT"}
	startUnitsPrefix = command{"systemctl", "start", "--no-block", "--"}
)

func (c command) withArgs(args ...string) command { return slices.Concat(c, args) }

// buildRemoveLinksCommand returns a command that deletes any symlink at the paths of files. It runs just before write_files, which
// would follow a symlink instead of replacing it.
func buildRemoveLinksCommand(files []file) command {
	c := command{"cloud-init-per", "instance", "kubekiln", "sh", "-c", `for f; do [ ! -L "$f" ] || rm "$f"; done`, "sh"}
	for _, f := range files {
		c = append(c, string(f.Path))
	}
	return c
}

// buildRunCommands returns the runcmd list. It creates what write_files cannot, and then applies the configuration to the
// running system.
func buildRunCommands(m *machine.Machine) ([]command, error) {
	links, err := m.Links()
	if err != nil {
		return nil, err
	}
	var enabled, masked []string
	for _, u := range m.Units {
		switch {
		case u.Masked:
			masked = append(masked, u.Name)
			links = append(links, machine.Link{Path: path.Join(machine.UnitDir, u.Name), Target: machine.MaskTarget})
		case u.Enabled && !strings.Contains(u.Name, "@."):
			enabled = append(enabled, u.Name)
		}
	}
	commands := slices.Concat(buildChownCommands(m.Files), buildLinkCommands(links))
	// cloud-init runs these commands only once, so their results must survive a power failure.
	commands = append(commands, command{"sync", "-f", "/etc", "/var", "/opt"}, command{"systemctl", "daemon-reload"})
	if len(masked) > 0 {
		commands = append(commands, command{"systemctl", "stop", "--no-block", "--"}.withArgs(masked...))
	}
	for _, c := range m.Activate {
		commands = append(commands, c)
	}
	if len(enabled) > 0 {
		// A unit may be ordered after cloud-init, so a blocking start would deadlock.
		commands = append(commands, startUnitsPrefix.withArgs(enabled...))
	}
	return commands, nil
}

// buildChownCommands returns the commands that set numeric owners. write_files accepts only owner names, and runs before
// the accounts exist.
func buildChownCommands(files []machine.File) []command {
	var commands []command
	for _, f := range files {
		if f.Owner == (machine.Owner{}) {
			continue
		}
		owner := fmt.Sprintf("%d:%d", f.Owner.UID, f.Owner.GID)
		if i := slices.IndexFunc(commands, func(c command) bool { return c[1] == owner }); i >= 0 {
			commands[i] = append(commands[i], f.Path)
		} else {
			commands = append(commands, chownPrefix.withArgs(owner, f.Path))
		}
	}
	return commands
}

func buildLinkCommands(links []machine.Link) []command {
	if len(links) == 0 {
		return nil
	}
	commands := []command{{"mkdir", "-p"}}
	for _, l := range links {
		if dir := path.Dir(l.Path); !slices.Contains(commands[0], dir) {
			commands[0] = append(commands[0], dir)
		}
		commands = append(commands, symlinkPrefix.withArgs(l.Target, l.Path))
	}
	return commands
}
