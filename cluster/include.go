package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ResolvePath resolves configuredPath against the directory of the cluster file.
func (c *Cluster) ResolvePath(configuredPath string) string {
	if filepath.IsAbs(configuredPath) {
		return configuredPath
	}
	return filepath.Join(c.Dir, configuredPath)
}

// IsURL reports whether a value that may be a URL or a path is the former.
func IsURL(value string) bool { return strings.Contains(value, "://") }

// readIncludedFile returns the content of a file that the cluster file references. Each file is read only once.
func (l *loader) readIncludedFile(configuredPath string) ([]byte, error) {
	path := l.cluster.ResolvePath(configuredPath)
	if data, ok := l.files[path]; ok {
		return data, nil
	}
	data, err := readAtMost(path, maxIncluded-l.includedBytes)
	if err != nil {
		return nil, newPathError(configuredPath, path, err)
	}
	if l.includedBytes += len(data); l.includedBytes > maxIncluded {
		return nil, fmt.Errorf("with %s, the referenced files exceed the limit of %d MiB; "+
			"download large files on the machine instead", quoteRedacted(configuredPath), maxIncluded>>20)
	}
	l.files[path] = data
	return data, nil
}

func newPathError(configuredPath, path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if mayBeFileContent(configuredPath) {
		return fmt.Errorf("cannot read it: %w; specify a local file's path, not a URL or the file's content", err)
	}
	return fmt.Errorf("cannot read %s: %w; paths are relative to the cluster file", path, err)
}

// byteOrderMark starts a text file that Notepad or Excel saved. No reader on a node expects it.
const byteOrderMark = "\ufeff"

func (l *loader) decodeFile(n *yaml.Node, f *File, field string, key *Key) {
	*f = File{}
	path, _ := l.decodeScalar(n, field, &Key{})
	if path == "" {
		return
	}
	data, err := l.readIncludedFile(path)
	if err != nil {
		l.rejectf(n, field, "%v", err)
		return
	}
	if key.format != "bytes" {
		data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	}
	info, err := os.Stat(l.cluster.ResolvePath(path))
	*f = File{Path: path, Data: data, IsPrivate: err != nil || info.Mode().Perm()&0o004 == 0}
}

func (l *loader) decodeSecret(n *yaml.Node, s *Secret, field string, key *Key) {
	var value string
	var err error
	if n.Kind == yaml.MappingNode {
		value, err = l.readSecretSource(n, field)
	} else {
		value, _ = l.decodeScalar(n, field, key)
	}
	if err == nil && value != "" {
		value, err = checkFormat(key.format, value)
	}
	if err != nil {
		l.rejectf(n, field, "%v", err)
	}
	*s = Secret(value)
}

// readSecretSource reads {env: NAME} or {file: PATH}.
func (l *loader) readSecretSource(n *yaml.Node, field string) (string, error) {
	sources := l.decodeMapping(n, field)
	if len(sources) != 1 || sources[0].key.Value != "env" && sources[0].key.Value != "file" {
		return "", errors.New("must be a string, {env: NAME} or {file: PATH}")
	}
	name, _ := l.decodeScalar(sources[0].value, field, &Key{})
	value, origin := os.Getenv(name), "the environment variable "+quoteRedacted(name)
	if !containsOnly(name, alnum+"_") {
		origin = "the environment variable, whose name is invalid and may be the secret itself,"
	}
	if sources[0].key.Value == "file" {
		data, err := l.readIncludedFile(name)
		if err != nil {
			return "", err
		}
		value, origin = strings.TrimPrefix(string(data), byteOrderMark), "the file "+quoteRedacted(name)
	}
	if value = strings.TrimRight(value, "\r\n"); value == "" {
		return "", fmt.Errorf("%s is empty or not set; set it to the secret's value", origin)
	}
	return value, nil
}

func (l *loader) decodeManifest(n *yaml.Node, m *Manifest, field string) {
	configuredPath, ok := l.decodeScalar(n, field, &Key{})
	var err error
	switch {
	case !ok:
	case IsURL(configuredPath):
		m.URL, err = checkFormat("URL", configuredPath)
	default:
		m.Files, err = l.readManifests(configuredPath)
	}
	if err != nil {
		l.rejectf(n, field, "%v", err)
	}
}

// readManifests reads a file, or the files of a directory that kubectl apply would read.
func (l *loader) readManifests(configuredPath string) ([]File, error) {
	paths := []string{configuredPath}
	if listing, err := os.ReadDir(l.cluster.ResolvePath(configuredPath)); err == nil {
		paths = nil
		for _, e := range listing {
			isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(e.Name())))
			if isManifest && !e.IsDir() && !strings.HasPrefix(e.Name(), ".") {
				paths = append(paths, filepath.ToSlash(filepath.Join(configuredPath, e.Name())))
			}
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("the directory %s contains no .yaml, .yml or .json file; add one or remove this entry", quoteRedacted(configuredPath))
	}
	files := make([]File, len(paths))
	for i, path := range paths {
		data, err := l.readIncludedFile(path)
		if err != nil {
			return nil, err
		}
		files[i] = File{Path: path, Data: data}
	}
	return files, nil
}
