package cluster

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Load reads a cluster file, applies defaults and validates it. Validation errors are returned as Problems.
func Load(path string) (*Cluster, error) {
	data, err := readAtMost(path, MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("read the cluster file: %w", err)
	}
	return Parse(path, data)
}

// Parse is Load for a file that has been read. path appears in problems and is the base of relative paths.
func Parse(path string, data []byte) (*Cluster, error) {
	doc, err := readDocument(path, data)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: filepath.Dir(path), source: doc}
	l := &loader{
		problemCollector: &problemCollector{document: doc, seen: map[Problem]bool{}, rejectedFields: map[string]bool{}},
		cluster:          c,
		deferredNodes:    map[string]*yaml.Node{},
		files:            map[string][]byte{},
	}
	// Flags are checked against the release during decoding, so the release is parsed first.
	if e, _ := resolvePathSegment(doc.root, "kubernetes"); e.value != nil {
		c.Kubernetes, _ = ParseVersion(strings.TrimSpace(e.value.Value))
	}
	l.decodeNew(doc.root, reflect.ValueOf(c).Elem(), "", &Key{})
	// Validating a file of another format version would produce misleading errors.
	if doc.root.Kind == yaml.MappingNode && !l.rejectedFields["version"] {
		l.decodeRoles()
		l.decodeNodes()
		l.applyDerivedDefaults()
		l.validate()
	}
	if err := l.toError(); err != nil {
		return nil, err
	}
	return c, nil
}

func (l *loader) decodeRoles() {
	c := l.cluster
	c.Roles = map[string]Machine{RoleControlPlane: c.Machine, RoleEtcd: c.Machine, RoleWorker: c.Machine}
	if l.deferredNodes["roles"] == nil {
		return
	}
	names := uniqueValues[string]{}
	for _, e := range l.decodeMapping(l.deferredNodes["roles"], "roles") {
		field := joinFieldPath("roles", e.key.Value)
		name, err := checkFormat("label", e.key.Value)
		switch {
		case err != nil:
			l.rejectf(e.key, field, "%v", err)
		case name == "master":
			l.rejectf(e.key, field, "Kubernetes now calls this role control-plane; use that name")
		case len(c.Roles) >= maxRoles:
			l.rejectf(e.key, field, "there are more than the limit of %d roles; merge some", maxRoles)
			return
		default:
			names.addUnique(l.problemCollector, name, field)
			m := c.Machine
			l.decode(e.value, reflect.ValueOf(&m).Elem(), field, &Key{})
			c.Roles[name] = m
		}
	}
}

func (l *loader) decodeNodes() {
	c, list := l.cluster, l.deferredNodes["nodes"]
	if c.Nodes = nil; list == nil {
		return
	}
	if count := len(listItems(list)); count > MaxNodes {
		l.rejectf(list, "nodes", "lists %d nodes, and the limit is %d; let workers join unnamed, from their role's output", count, MaxNodes)
		return
	}
	c.Nodes = make([]Node, len(listItems(list)))
	for i, item := range listItems(list) {
		n, field := &c.Nodes[i], formatIndexPath("nodes", i)
		item = resolveAlias(item)
		role := l.decodeNodeRole(item, field)
		n.Machine = c.Roles[role]
		l.decodeStruct(item, reflect.ValueOf(n).Elem(), field)
		n.Role = role
		if isNull(item) {
			l.rejectf(item, field, "is an empty item; set a value or remove it")
		}
	}
}

// decodeNodeRole decodes a node's role before its other keys, which override the role's.
func (l *loader) decodeNodeRole(node *yaml.Node, field string) string {
	e, _ := resolvePathSegment(node, "role")
	if e.value == nil || isNull(e.value) {
		return RoleWorker
	}
	field = joinFieldPath(field, "role")
	configuredRole, _ := l.decodeScalar(e.value, field, &Key{})
	role, err := checkFormat("label", configuredRole)
	if _, defined := l.cluster.Roles[role]; defined {
		return role
	}
	if err == nil && !l.isFull() {
		best, isClose := findClosestMatch(role, slices.Sorted(maps.Keys(l.cluster.Roles)))
		if role == "master" || strings.HasPrefix(role, "control") {
			best, isClose = RoleControlPlane, true
		}
		if isClose {
			l.rejectf(e.value, field, "the role %q is unknown; did you mean %q?", role, best)
		} else {
			l.rejectf(e.value, field, "the role %q is unknown; use control-plane, etcd or worker, or add it under roles", role)
		}
	}
	return RoleWorker
}
