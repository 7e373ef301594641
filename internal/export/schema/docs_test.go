package schema

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// TestDocumentedFilesBuild builds the examples and every yaml block of the docs, each merged into a
// one-node cluster. A block that starts with apiVersion is a Kubernetes object, and is only parsed.
func TestDocumentedFilesBuild(t *testing.T) {
	root, blocks := binaries.RepositoryRoot(t), map[string]string{}
	block := regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*.yaml", "examples/*/cluster.yaml"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		testutil.NoError(t, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			testutil.NoError(t, err)
			name, text := path[len(root)+1:], string(data)
			if filepath.Ext(path) == ".yaml" {
				blocks[name] = text
			}
			for _, offsets := range block.FindAllStringSubmatchIndex(text, -1) {
				blocks[fmt.Sprint(name, ":", 1+strings.Count(text[:offsets[2]], "\n"))] = text[offsets[2]:offsets[3]]
			}
		}
	}
	if len(blocks) == 0 {
		t.Fatal("no YAML was found")
	}
	for name, text := range blocks {
		t.Run(name, func(t *testing.T) {
			if document := parseYAML[yamlMap](t, text); document["apiVersion"] == nil {
				buildDocumentedFile(t, text, document)
			}
		})
	}
}

// buildDocumentedFile uses the block's original text, since re-serializing it would change values such as 0644.
func buildDocumentedFile(t *testing.T, text string, document yamlMap) {
	dir := newProjectDirectory(t)
	createReferencedInputs(t, dir, "", document)
	indent := text[:len(text)-len(strings.TrimLeft(text, " "))]
	for key, line := range map[string]string{
		"name": "test", "kubernetes": "1.37.2", "nodes": "[{name: cp1, role: control-plane, address: 192.0.2.11/24}]",
	} {
		if document[key] == nil {
			text += indent + key + ": " + line + "\n"
		}
	}
	c, err := cluster.Parse(filepath.Join(dir, "cluster.yaml"), []byte(text))
	testutil.NoError(t, err)
	c.Artifacts.Directory = "bin"
	if c.Artifacts.Mirror == "" {
		c.Artifacts.Mirror = "https://files.example.com"
	}
	testutil.NoError(t, project.Validate(t.Context(), c, now))
}

// createReferencedInputs creates the files and sets the environment variables that a block names.
func createReferencedInputs(t *testing.T, dir, key string, value any) {
	switch v := value.(type) {
	case yamlMap:
		for key, inner := range v {
			createReferencedInputs(t, dir, key, inner)
		}
	case []any:
		for _, item := range v {
			createReferencedInputs(t, dir, key, item)
		}
	case string:
		if key == "env" {
			t.Setenv(v, getSampleSecret(v))
		} else if filepath.IsLocal(v) && !strings.ContainsAny(v, ":\n") {
			createReferencedFile(t, key, filepath.Join(dir, v))
		}
	}
}

func createReferencedFile(t *testing.T, key, path string) {
	extension := filepath.Ext(path)
	switch {
	case extension == ".crt" || extension == ".key":
		ca, stem := newCA(t), strings.TrimSuffix(path, extension)
		testutil.WriteFile(t, stem+".crt", ca.Cert, 0o600)
		testutil.WriteFile(t, stem+".key", ca.Key, 0o600)
	case key == "manifests" && extension != "":
		testutil.WriteFile(t, path, manifest, 0o600)
	case key == "manifests" || key == "directory":
		testutil.WriteFile(t, filepath.Join(path, "a.yaml"), manifest, 0o600)
	case key == "config":
		testutil.WriteFile(t, path, schedulerConfig, 0o600)
	case key == "file":
		testutil.WriteFile(t, path, getSampleSecret(filepath.Base(path)), 0o600)
	case key == "source" || key == "tokenFile" || key == "restoreFrom" || key == "preload" && cluster.IsArchive(path):
		testutil.WriteFile(t, path, "token,me,1\n", 0o600)
	}
}

func getSampleSecret(name string) string {
	if strings.Contains(strings.ToUpper(name), "PROXY") {
		return "http://me:secret@proxy.example.com:3128"
	}
	return "sample.0a1b2c3d4e5f6g7h"
}
