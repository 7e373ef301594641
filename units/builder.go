package units

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/slotupdate"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/units/addons"
)

// Modes of generated files. A private file's content is never shown.
const (
	publicMode  fs.FileMode = 0o644
	privateMode fs.FileMode = 0o600
)

// machineBuilder accumulates the files, units and node config of one machine.
type machineBuilder struct {
	*Generator
	// node is nil for a role.
	node     *cluster.Node
	role     string
	settings *cluster.Machine

	machine machine.Machine
	files   map[string]machine.File
	units   map[string]machine.Unit
	// nodeConfig, metadata and kubeletRegistration are the values behind the files that an upgrade depends on.
	nodeConfig          config.Node
	metadata            slotupdate.ConfigMetadata
	kubeletRegistration slotupdate.Registration
	// binaries lists the binaries that the units run.
	binaries []string
	// packagedUnits lists the units that the packages in the node config provide.
	packagedUnits []string
	errs          []error
}

func (g *Generator) newMachineBuilder(n *cluster.Node, role string, settings *cluster.Machine) *machineBuilder {
	return &machineBuilder{
		Generator: g, node: n, role: role, settings: settings,
		files: map[string]machine.File{},
		units: map[string]machine.Unit{},
		nodeConfig: config.Node{
			Version: config.ConfigFormat.Version, Cluster: g.cluster.Name, Kubernetes: g.cluster.Kubernetes.String(),
			Role: role, Platform: settings.Platform,
		},
	}
}

func (b *machineBuilder) isControlPlane() bool { return b.role == cluster.RoleControlPlane }

func (b *machineBuilder) runsEtcd() bool {
	return len(b.etcdMembers) > 0 && b.etcdMembers[0].Role == b.role
}

// recordError stores a non-nil err for getResult, so that callers need not propagate each error.
func (b *machineBuilder) recordError(err error) {
	if err != nil {
		b.errs = append(b.errs, err)
	}
}

// addFiles adds files to the machine. A later file replaces an earlier one with the same path.
func (b *machineBuilder) addFiles(files ...machine.File) {
	for _, f := range files {
		b.files[f.Path] = f
	}
}

// addTextFile adds a world-readable file that is owned by root and consists of lines.
func (b *machineBuilder) addTextFile(path string, lines ...string) {
	b.addFiles(machine.File{Path: path, Mode: publicMode, Content: []byte(strings.Join(lines, "\n") + "\n")})
}

// addSecretFile adds a file that only its owner may read.
func (b *machineBuilder) addSecretFile(path string, content []byte, owner machine.Owner) {
	b.addFiles(machine.File{Path: path, Mode: privateMode, Content: content, Owner: owner})
}

func (b *machineBuilder) addPublicFile(path string, content []byte) {
	b.addFiles(machine.File{Path: path, Mode: publicMode, Content: content})
}

// secretURLPattern matches a URL with credentials, or with a query string, which may be a signature.
var secretURLPattern = regexp.MustCompile(`://([^/\s"]*@|[^\s"]*\?)`)

// addFileWithURLs adds a root-owned file, which is private if a URL in content may contain a secret.
func (b *machineBuilder) addFileWithURLs(path string, content []byte) {
	mode := publicMode
	if secretURLPattern.Match(content) {
		mode = privateMode
	}
	b.addFiles(machine.File{Path: path, Mode: mode, Content: content})
}

func (b *machineBuilder) marshalYAML(value any) []byte {
	data, err := addons.MarshalDocument(value)
	b.recordError(err)
	return data
}

func (b *machineBuilder) marshalJSON(value any) []byte {
	data, err := json.MarshalIndent(value, "", " ")
	b.recordError(err)
	return append(data, '\n')
}

// requireBinary records that the machine needs the binary name, and returns its path.
func (b *machineBuilder) requireBinary(name string) string {
	b.binaries = append(b.binaries, name)
	return config.BinDir + "/" + name
}

// addActivationCommand adds a command that makes a running system load a generated file.
func (b *machineBuilder) addActivationCommand(command ...string) {
	b.machine.Activate = append(b.machine.Activate, command)
}

func (b *machineBuilder) getResult() (*machine.Machine, error) {
	return b.assembleMachine(), errors.Join(b.errs...)
}

// assembleMachine returns the machine with the files and units added so far.
func (b *machineBuilder) assembleMachine() *machine.Machine {
	m := b.machine
	m.Files, m.Units = sortedValues(b.files), sortedValues(b.units)
	return &m
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func sortedValues[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range sortedKeys(m) {
		values = append(values, m[key])
	}
	return values
}

// toStrings returns the result of String for each value.
func toStrings[T interface{ String() string }](values []T) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = v.String()
	}
	return out
}

func joinWithCommas[T interface{ String() string }](values []T) string {
	return strings.Join(toStrings(values), ",")
}
