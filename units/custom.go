package units

import (
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/machine"
)

// addUserFilesAndUnits adds the user's files and units. They are added last, so they replace generated ones.
func (b *machineBuilder) addUserFilesAndUnits() {
	for _, f := range b.settings.Files {
		content := []byte(f.Content)
		if f.Source.Path != "" {
			content = f.Source.Data
		}
		file := machine.File{Path: f.Path, Content: content, Mode: publicMode}
		if generated, ok := b.files[f.Path]; ok {
			// The replacement must be readable by the same accounts as the generated file, and by no others.
			file.Owner, file.Mode = generated.Owner, generated.Mode
		}
		if f.Mode != nil {
			file.Mode = *f.Mode
		} else if f.Source.IsPrivate && !file.IsSecret() {
			file.Mode, file.Owner = privateMode, b.getPrivateOwner(f.Path)
		}
		b.addFiles(file)
	}
	b.assignFileOwners()
	if b.isControlPlane() {
		b.restoreRestrictions()
	}
	for _, u := range b.settings.Units {
		unit := machine.Unit{Name: u.Name, Content: u.Content, Enabled: u.Enabled}
		if unit.Content == "" {
			unit.Content = b.units[u.Name].Content
		}
		b.units[u.Name] = unit
	}
}

func (b *machineBuilder) hasUserFileUnder(dir string) bool {
	return slices.ContainsFunc(b.settings.Files, func(f cluster.MachineFile) bool { return strings.HasPrefix(f.Path, dir+"/") })
}
