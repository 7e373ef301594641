package cluster

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// isBlank reports whether a key has no value at all. YAML reads that as null, but it is often an omission.
func isBlank(n *yaml.Node) bool { return isNull(n) && n.Value == "" }

// isEmptyScalar reports whether a value is blank or a string of only whitespace.
func isEmptyScalar(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && strings.TrimSpace(n.Value) == ""
}

// isEmptyList reports whether a value is [].
func isEmptyList(n *yaml.Node) bool { return n.Kind == yaml.SequenceNode && len(n.Content) == 0 }

// decodeKey decodes the value of a struct's key into target, which contains the inherited value. An explicit
// null restores the default. An empty value that could mean either "inherit" or "none" is rejected.
func (l *loader) decodeKey(e mappingEntry, target reflect.Value, field string, key *Key) {
	switch {
	case isNull(e.value) && !isBlank(e.value):
		target.Set(l.getDefault(key))
	case keepsInheritedValue(e.value, target) && !isEmpty(target) && !reflect.DeepEqual(target.Interface(), l.getDefault(key).Interface()):
		l.rejectf(e.key, field, "is empty, which would keep the inherited value; write null to remove that value, or remove the key to keep it")
	default:
		l.decode(e.value, target, field, key)
	}
	if key.emptyHint != "" && isEmpty(target) && !l.rejectedFields[field] {
		l.rejectf(e.key, field, "is empty; %s", key.emptyHint)
	}
}

// keepsInheritedValue reports whether n is an empty value that decode would ignore for target. A blank
// section or map is not one: it merges by key, and has no keys.
func keepsInheritedValue(n *yaml.Node, target reflect.Value) bool {
	switch target.Interface().(type) {
	case []MachineFile, []Unit:
		return isEmptyScalar(n) || isEmptyList(n)
	case bool:
		return isEmptyScalar(n)
	case DiskMatch, File:
		return isBlank(n)
	}
	return isBlank(n) && target.Kind() != reflect.Map && target.Kind() != reflect.Struct
}

// getDefault returns the value that a key has when no layer sets it.
func (l *loader) getDefault(key *Key) reflect.Value {
	value := reflect.New(key.Field.Type).Elem()
	l.setDefault(value, key)
	return value
}

// checkDiskCriteria rejects empty criteria in a disk match, which would match every disk instead of none.
func (l *loader) checkDiskCriteria(n *yaml.Node, field string) {
	criteria := listEntries(n, nil)
	if n.Kind == yaml.MappingNode && len(criteria) == 0 {
		l.rejectf(n, field, "is empty, which would match any disk; specify a path, serial, model or size")
	}
	for _, e := range criteria {
		if isNull(e.value) || isEmptyScalar(e.value) {
			l.rejectf(e.key, joinFieldPath(field, e.key.Value), "is empty, which would match any disk; specify a value, or remove the key")
		}
	}
}
