// Package diff compares an output directory with what a build would write now, with secrets redacted.
package diff

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/kubekiln/kubekiln/internal/build/inspect"
	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/filehash"
)

// Action is what a build would do to a machine or a file.
type Action string

// The actions.
const (
	Added   Action = "added"
	Changed Action = "changed"
	Removed Action = "removed"
)

// Report is what a build would change.
type Report struct {
	Changed  bool      `json:"changed"`
	Machines []Machine `json:"machines"`
	// Unchanged counts the other machines.
	Unchanged int `json:"unchanged"`
	// Files lists the changed output files that belong to no machine.
	Files     []File     `json:"files"`
	EtcdOrder []EtcdStep `json:"etcdOrder"`
}

// Machine is a node or role whose output differs.
type Machine struct {
	// Path is the machine's directory, relative to the output directory.
	Path   string `json:"path"`
	Action Action `json:"action"`
	Files  []File `json:"files,omitzero"`

	id        project.TargetID
	wasMember bool
}

// File is a file that differs. An absolute Path is on the machine, and a relative Path is in the output directory.
type File struct {
	Path   string `json:"path"`
	Action Action `json:"action"`
	Note   string `json:"note,omitzero"`
	// Lines is a unified diff, without its header.
	Lines string `json:"lines,omitzero"`
}

// Compare compares p with outputDir. If withLines is set, the report includes each file's changed lines.
func Compare(ctx context.Context, p *project.Project, outputDir string, withLines bool) (*Report, error) {
	if err := p.CheckTokens(); err != nil {
		return nil, err
	}
	sources, err := outputdir.ReadSourceDigests(outputDir)
	if err != nil {
		return nil, err
	}
	c := comparison{project: p, outputDir: outputDir, sources: sources, withLines: withLines}
	targets := p.Targets()
	machines := make([]Machine, len(targets))
	err = project.ForEachTarget(ctx, targets, func(i int, t project.Target) (err error) {
		machines[i], err = c.compareTarget(t)
		return err
	})
	if err != nil {
		return nil, err
	}
	r := &Report{Machines: []Machine{}}
	isTarget := map[project.TargetID]bool{}
	for i, m := range machines {
		if isTarget[targets[i].TargetID] = true; m.Action == "" {
			r.Unchanged++
		} else {
			r.Machines = append(r.Machines, m)
		}
	}
	for _, id := range inspect.ListTargets(outputDir) {
		dir := id.Dir()
		if _, isGenerated := sources[dir]; isGenerated && !isTarget[id] {
			old, _ := parseMachine(c.newFileReader(dir))
			r.Machines = append(r.Machines, Machine{Path: dir, Action: Removed, id: id, wasMember: hasEtcdUnit(old)})
		}
	}
	if r.Files, err = c.compareSharedFiles(targets); err != nil {
		return nil, err
	}
	r.EtcdOrder = orderEtcdSteps(p.Cluster, r.Machines)
	r.Changed = len(r.Machines)+len(r.Files) > 0
	return r, nil
}

type comparison struct {
	project   *project.Project
	outputDir string
	sources   map[string]string
	withLines bool
	// internedDiffs interns the unified diffs, since many machines have the same changes.
	internedDiffs sync.Map
}

func (c *comparison) compareTarget(t project.Target) (Machine, error) {
	payload, err := c.project.BuildPayload(t)
	if err != nil {
		return Machine{}, err
	}
	before := c.newFileReader(t.Dir())
	if before(project.IgnitionFile) == nil && before(project.UserDataFile) == nil {
		return Machine{Path: t.Dir(), Action: Added, id: t.TargetID}, nil
	}
	after := func(name string) []byte {
		if path.Dir(name) == project.ConfigsDir {
			return payload.Uploads[path.Base(name)]
		}
		return payload.Files[name]
	}
	names := []string{project.IgnitionFile, project.UserDataFile, project.MetaDataFile, project.NetworkConfigFile}
	for _, name := range slices.Sorted(maps.Keys(payload.Uploads)) {
		names = append(names, path.Join(project.ConfigsDir, name))
	}
	var outputs []File
	for _, name := range names {
		if old, next := before(name), after(name); !bytes.Equal(old, next) {
			outputs = append(outputs, File{Path: name, Action: classifyChange(old != nil, next != nil)})
		}
	}
	if len(outputs) == 0 {
		if source, isRecorded := c.sources[t.Dir()]; !isRecorded || source == payload.Source {
			return Machine{}, nil
		}
		outputs = []File{{Path: "images", Action: Changed, Note: "base, images.preload, install or ephemeral"}}
	}
	next := payload.Machine
	if after(project.IgnitionFile) == nil {
		// cloud-init's format does not preserve every property of a unit, so both sides must lose the same properties.
		if next, err = parseMachine(after); err != nil {
			return Machine{}, err
		}
	}
	m := Machine{Path: t.Dir(), Action: Changed, id: t.TargetID, wasMember: hasEtcdUnit(next)}
	// If the old user data is corrupt, or describes an identical machine, only the output files can be reported.
	if old, err := parseMachine(before); err == nil {
		m.Files, m.wasMember = c.compareFiles(old, next), hasEtcdUnit(old)
	}
	if len(m.Files) == 0 {
		m.Files = outputs
	}
	return m, nil
}

// newFileReader returns a function that reads the files in the machine directory dir and under project.ConfigsDir. That function
// returns nil for an unreadable file.
func (c *comparison) newFileReader(dir string) func(name string) []byte {
	return func(name string) []byte {
		if path.Dir(name) != project.ConfigsDir {
			name = path.Join(dir, name)
		}
		data, _ := os.ReadFile(filepath.Join(c.outputDir, name))
		return data
	}
}

func (c *comparison) compareSharedFiles(targets []project.Target) ([]File, error) {
	files := []File{}
	kubeconfig, err := c.project.AdminKubeconfig("")
	if err != nil {
		return nil, err
	}
	// A build preserves an edited kubeconfig unless the generated content has changed.
	old := c.newFileReader(".")(project.AdminKubeconfigFile)
	if old == nil || !bytes.Equal(old, kubeconfig) && !outputdir.IsRecorded(c.outputDir, project.AdminKubeconfigFile, kubeconfig) {
		files = append(files, File{Path: project.AdminKubeconfigFile, Action: classifyChange(old != nil, true), Note: "secret"})
	}
	for _, arch := range project.ListArchitectures(targets) {
		_, helper, err := c.project.Release.ResolveHelper(arch)
		if err != nil {
			return nil, err
		}
		name := path.Join(project.ArtifactsDir, helper.Name)
		if old, err := filehash.SHA256(filepath.Join(c.outputDir, name)); old != helper.SHA256 {
			files = append(files, File{Path: name, Action: classifyChange(err == nil, true)})
		}
	}
	return files, nil
}

func classifyChange(existedBefore, existsAfter bool) Action {
	switch {
	case !existedBefore:
		return Added
	case !existsAfter:
		return Removed
	}
	return Changed
}
