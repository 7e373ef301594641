package initrd

import (
	"path"
	"strings"
)

// moduleIndex is the depmod index of the initrd's modules.
type moduleIndex struct {
	modules map[string]*module
	aliases []moduleAlias
}

type module struct {
	file string
	// dependencies lists the modules to load first. softDependencies lists optional ones, by name or alias.
	dependencies, softDependencies []string
}

type moduleAlias struct{ pattern, module string }

// parseModules reads the text of modules.dep, modules.alias and modules.softdep.
func parseModules(dep, alias, softdep string) *moduleIndex {
	index := &moduleIndex{modules: map[string]*module{}}
	for line := range strings.Lines(dep) {
		file, dependencies, _ := strings.Cut(line, ":")
		m := &module{file: file}
		for _, dependency := range strings.Fields(dependencies) {
			m.dependencies = append(m.dependencies, parseModuleName(dependency))
		}
		index.modules[parseModuleName(file)] = m
	}
	for line := range strings.Lines(alias) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "alias" {
			index.aliases = append(index.aliases, moduleAlias{fields[1], fields[2]})
		}
	}
	for line := range strings.Lines(softdep) {
		line, _, _ = strings.Cut(line, "post:")
		if fields := strings.Fields(line); len(fields) > 3 && fields[2] == "pre:" && index.modules[fields[1]] != nil {
			index.modules[fields[1]].softDependencies = append(index.modules[fields[1]].softDependencies, fields[3:]...)
		}
	}
	return index
}

func parseModuleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".")
	return strings.ReplaceAll(name, "-", "_")
}

// resolveModules returns the modules that have this name, or whose alias pattern matches it.
func (index *moduleIndex) resolveModules(name string) []string {
	if index.modules[name] != nil {
		return []string{name}
	}
	var names []string
	for _, a := range index.aliases {
		if ok, _ := path.Match(a.pattern, name); ok {
			names = append(names, a.module)
		}
	}
	return names
}
