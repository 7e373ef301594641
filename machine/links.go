package machine

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

const vendorUnitDir = "/usr/lib/systemd/system"

// MaskTarget is the symlink target of a masked unit.
const MaskTarget = "/dev/null"

// Link is a symbolic link.
type Link struct{ Path, Target string }

// dependencyDirSuffixes maps an [Install] key to the suffix of the directory that it links the unit into.
var dependencyDirSuffixes = map[string]string{"WantedBy": ".wants", "RequiredBy": ".requires", "UpheldBy": ".upholds"}

// Links returns the symlinks that enable the machine's units, as systemctl would create them, sorted by path. Unlike
// presets, which systemd applies at the first boot only, they are effective at every boot.
func (m *Machine) Links() ([]Link, error) {
	var links []Link
	var queue []string
	for _, u := range m.Units {
		if u.Enabled && !u.Masked {
			queue = append(queue, u.Name)
		}
	}
	for i := 0; i < len(queue); i++ {
		unitLinks, also, err := m.resolveUnitLinks(queue[i])
		if err != nil {
			return nil, err
		}
		links = append(links, unitLinks...)
		for _, name := range also {
			if !slices.Contains(queue, name) {
				queue = append(queue, name)
			}
		}
	}
	slices.SortFunc(links, func(a, b Link) int { return cmp.Compare(a.Path, b.Path) })
	return slices.Compact(links), nil
}

// resolveUnitLinks returns the links of one unit, and the units that its Also key names.
func (m *Machine) resolveUnitLinks(name string) (links []Link, also []string, err error) {
	file, content := m.findUnitFile(name)
	install, err := parseInstallSection(content)
	if err != nil {
		return nil, nil, fmt.Errorf("read [Install] of %s: %w", name, err)
	}
	if instance := install["DefaultInstance"]; len(instance) > 0 {
		name = strings.Replace(name, "@.", "@"+instance[0]+".", 1)
	}
	for key, suffix := range dependencyDirSuffixes {
		for _, dependent := range install[key] {
			links = append(links, Link{path.Join(UnitDir, dependent+suffix, name), file})
		}
	}
	if len(links) == 0 {
		links = append(links, Link{path.Join(UnitDir, "multi-user.target.wants", name), file})
	}
	for _, alias := range install["Alias"] {
		links = append(links, Link{path.Join(UnitDir, alias), file})
	}
	return links, install["Also"], nil
}

// findUnitFile finds the file of a unit or of its template. The content is empty if the OS provides it.
func (m *Machine) findUnitFile(name string) (file, content string) {
	template := name
	if prefix, _, isInstance := strings.Cut(name, "@"); isInstance {
		template = prefix + "@" + path.Ext(name)
	}
	for _, candidate := range []string{name, template} {
		for _, u := range m.Units {
			if u.Name == candidate && u.Content != "" {
				return path.Join(UnitDir, candidate), u.Content
			}
		}
	}
	return path.Join(vendorUnitDir, template), ""
}

// parseInstallSection returns the whitespace-separated values of each key of [Install]. An empty value clears the key.
func parseInstallSection(content string) (map[string][]string, error) {
	start := strings.Index(content, "[Install]")
	if start < 0 {
		return nil, nil
	}
	start = strings.LastIndexByte(content[:start], '\n') + 1
	options, err := unit.DeserializeOptions(strings.NewReader(content[start:]))
	if err != nil {
		return nil, err
	}
	install := map[string][]string{}
	for _, o := range options {
		if o.Section != "Install" {
			continue
		}
		if values := strings.Fields(strings.ReplaceAll(o.Value, "\\\n", " ")); len(values) > 0 {
			install[o.Name] = append(install[o.Name], values...)
		} else {
			delete(install, o.Name)
		}
	}
	return install, nil
}
