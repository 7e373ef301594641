package schema

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/export/kubeadm"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

type schemaNode struct {
	Properties           map[string]*schemaNode
	Items                *schemaNode
	AdditionalProperties json.RawMessage
}

// listLeafPaths lists the paths of the leaf keys. A list's item is 0, and a role is worker.
func listLeafPaths(t *testing.T, n *schemaNode, path string) (paths []string) {
	switch {
	case path == ".roles":
		var role schemaNode
		testutil.NoError(t, json.Unmarshal(n.AdditionalProperties, &role))
		return listLeafPaths(t, &role, path+".worker")
	case n.Items != nil:
		return listLeafPaths(t, n.Items, path+".0")
	case n.Properties == nil || n.Properties["env"] != nil:
		return []string{path[1:]}
	}
	for _, name := range slices.Sorted(maps.Keys(n.Properties)) {
		paths = append(paths, listLeafPaths(t, n.Properties[name], path+"."+name)...)
	}
	return paths
}

// setPath stores value at path. A missing list is created with one item.
func setPath(parent any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if path[0] == "0" {
		list, _ := parent.([]any)
		if list == nil {
			list = []any{nil}
		}
		list[0] = setPath(list[0], path[1:], value)
		return list
	}
	section, _ := parent.(yamlMap)
	if section == nil {
		section = yamlMap{}
	}
	section[path[0]] = setPath(section[path[0]], path[1:], value)
	return section
}

// TestEveryKeyHasAnEffect builds the cluster without and with each key, from the same secrets.
func TestEveryKeyHasAnEffect(t *testing.T) {
	var root schemaNode
	testutil.NoError(t, json.Unmarshal(JSON, &root))
	dir := newProjectDirectory(t)
	files := writeSampleFiles(t, dir)
	_, err := project.Open(writeCluster(t, dir, parseYAML[yamlMap](t, twoNodes)), "", now)
	testutil.NoError(t, err)
	// Without the lock file, the cluster may be renamed.
	testutil.NoError(t, os.Remove(filepath.Join(dir, "kubekiln.lock")))

	for _, path := range listLeafPaths(t, &root, "") {
		// The format has one version so far.
		if path == "version" {
			continue
		}
		t.Run(path, func(t *testing.T) {
			s, before, after := getSample(t, path)
			if s.expectedContent != "" {
				// Such a key needs new secrets, which change everything: search for its expected content instead.
				fresh := t.TempDir()
				p, err := project.Open(writeCluster(t, dir, after), filepath.Join(fresh, "secrets.yaml"), now)
				testutil.NoError(t, err)
				testutil.NoError(t, os.Remove(filepath.Join(dir, "kubekiln.lock")))
				expected, isFile := files[s.expectedContent]
				if !isFile {
					expected = s.expectedContent
				}
				if !strings.Contains(renderOutputs(t, p, s)[s.outputName], expected) {
					t.Errorf("%s is missing from the %s", s.expectedContent, s.outputName)
				}
				return
			}
			var results [2]map[string]string
			for i, file := range []yamlMap{before, after} {
				p, err := project.Read(writeCluster(t, dir, file), "", now)
				testutil.NoError(t, err)
				results[i] = renderOutputs(t, p, s)
			}
			for _, name := range strings.Split(s.outputName, ",") {
				if results[0][name] == results[1][name] {
					t.Errorf("%s does not change the %s of %s", s.value, name, s.node)
				}
			}
		})
	}
}

// renderOutputs returns the outputs generated for the sample's node, by the names that samples use.
func renderOutputs(t *testing.T, p *project.Project, s sample) map[string]string {
	switch s.outputName {
	case inExport:
		export, err := kubeadm.New(p, s.node)
		testutil.NoError(t, err)
		return map[string]string{inExport: string(export.Config)}
	case inSecrets:
		secrets, err := os.ReadFile(p.SecretsFile)
		testutil.NoError(t, err)
		return map[string]string{inSecrets: string(secrets)}
	}
	targets := p.Targets()
	payload, err := p.BuildPayload(targets[slices.IndexFunc(targets, func(t project.Target) bool { return t.TargetID == project.NodeID(s.node) })])
	testutil.NoError(t, err)
	var files bytes.Buffer
	for _, f := range payload.Machine.Files {
		files.Write(f.Content)
	}
	return map[string]string{
		project.IgnitionFile: string(payload.Files[project.IgnitionFile]),
		project.UserDataFile: string(payload.Files[project.UserDataFile]),
		inFiles:              files.String(),
		inImage:              payload.Source,
	}
}
