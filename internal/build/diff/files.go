package diff

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	linediff "github.com/rogpeppe/go-internal/diff"

	"github.com/kubekiln/kubekiln/internal/build/inspect"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/machine"
)

// parseMachine decodes a machine from its user data, or from the remote config that the user data references.
func parseMachine(read func(name string) []byte) (*machine.Machine, error) {
	data := read(project.IgnitionFile)
	if data == nil {
		data = read(project.UserDataFile)
	}
	m, _, err := inspect.Parse(data)
	var remoteConfig *machine.RemoteConfigError
	if errors.As(err, &remoteConfig) {
		address, _, _ := strings.Cut(remoteConfig.URL, "?")
		m, _, err = inspect.Parse(read(path.Join(project.ConfigsDir, path.Base(address))))
	}
	return m, err
}

// entry is a file, a unit or a user's SSH keys.
type entry struct {
	machine.File
	state string
}

func collectEntries(m *machine.Machine) map[string]entry {
	all := map[string]entry{}
	for _, f := range m.Files {
		// The config metadata file is derived from the other files.
		if !strings.HasSuffix(f.Path, slotupdate.ConfigMetadataPath) {
			all[f.Path] = entry{f, fmt.Sprintf("mode %04o, owner %d:%d", f.Mode.Perm(), f.Owner.UID, f.Owner.GID)}
		}
	}
	for _, u := range m.Units {
		all[path.Join(machine.UnitDir, u.Name)] = entry{machine.File{Content: []byte(u.Content), Mode: 0o644}, inspect.GetUnitState(u)}
	}
	for _, u := range m.Users {
		all["~"+u.Name+"/.ssh/authorized_keys"] = entry{File: machine.File{Content: []byte(strings.Join(u.SSHKeys, "\n") + "\n"), Mode: 0o644}}
	}
	return all
}

func (c *comparison) compareFiles(before, after *machine.Machine) []File {
	oldEntries, nextEntries := collectEntries(before), collectEntries(after)
	allEntries := maps.Clone(oldEntries)
	maps.Copy(allEntries, nextEntries)
	var files []File
	for _, name := range slices.Sorted(maps.Keys(allEntries)) {
		old, existedBefore := oldEntries[name]
		next, existsAfter := nextEntries[name]
		sameContent := bytes.Equal(old.Content, next.Content)
		if existedBefore && existsAfter && sameContent && old.state == next.state {
			continue
		}
		f := File{Path: name, Action: classifyChange(existedBefore, existsAfter)}
		var notes []string
		if existedBefore && existsAfter && old.state != next.state {
			notes = append(notes, old.state+" becomes "+next.state)
		}
		oldText, isOldPrintable := inspect.GetRedactedText(old.File)
		nextText, isNextPrintable := inspect.GetRedactedText(next.File)
		switch {
		case sameContent || !existsAfter:
		case existedBefore && !isOldPrintable || !isNextPrintable || oldText == nextText:
			notes = append(notes, "content hidden")
		case path.Ext(name) == ".crt":
			notes = append(notes, "certificate")
		case c.withLines:
			f.Lines = c.diffLines(oldText, nextText)
		}
		f.Note = strings.Join(notes, "; ")
		files = append(files, f)
	}
	return files
}

func (c *comparison) diffLines(old, next string) string {
	_, hunks, _ := strings.Cut(string(linediff.Diff("a", []byte(old), "b", []byte(next))), "+++ b\n")
	shared, _ := c.internedDiffs.LoadOrStore(hunks, hunks)
	return shared.(string)
}
