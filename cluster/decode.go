package cluster

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// loader decodes the YAML tree into Go values. It overwrites existing values, which implements defaults and
// overrides, and never mutates a map or list in place, since those are shared.
type loader struct {
	*problemCollector
	cluster *Cluster
	// deferredNodes stores the YAML of roles and nodes until machine has been decoded.
	deferredNodes map[string]*yaml.Node
	// files caches included files by path, and includedBytes is their total size.
	files         map[string][]byte
	includedBytes int
	// inheritedCount counts the entries that were copied from a lower layer.
	inheritedCount int
}

// finalizer is a list item or optional section that applies its defaults and validates itself after decoding.
type finalizer interface {
	finalize(l *loader, field string)
}

// rejectf reports an invalid value at n, and marks field as rejected.
func (l *loader) rejectf(n *yaml.Node, field, format string, args ...any) {
	l.addProblem(l.newProblemAt(n, field, fmt.Sprintf(format, args...)))
	l.markRejected(field)
}

func (l *loader) decode(n *yaml.Node, v reflect.Value, field string, key *Key) {
	if isNull(n) || l.isFull() || l.decodeSpecial(n, v, field, key) {
		return
	}
	if parse := newScalarParser(v, key); parse != nil {
		if text, ok := l.decodeScalar(n, field, key); ok {
			if err := parse(text); err != nil {
				l.rejectf(n, field, "%v", err)
			}
		}
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if isEmptyScalar(n) && v.Type().Elem().Kind() != reflect.Struct {
			return
		}
		v.Set(reflect.New(v.Type().Elem()))
		l.decodeNew(n, v.Elem(), field, key)
	case reflect.Slice:
		l.decodeList(n, v, field, key)
	case reflect.Map:
		l.decodeMap(n, v, field, key)
	default:
		l.decodeStruct(n, v, field)
	}
}

// decodeNew decodes a value that inherits nothing.
func (l *loader) decodeNew(n *yaml.Node, v reflect.Value, field string, key *Key) {
	l.setDefaults(v)
	l.decode(n, v, field, key)
	if f, ok := v.Addr().Interface().(finalizer); ok && !l.rejectedFields[field] && !l.isFull() {
		f.finalize(l, field)
	}
}

// setDefaults applies the default tags of a struct and of the structs within it.
func (l *loader) setDefaults(v reflect.Value) {
	if v.Kind() != reflect.Struct {
		return
	}
	for _, key := range ListKeys(v.Type()) {
		l.setDefault(v.FieldByIndex(key.Field.Index), &key)
	}
}

// setDefault applies the default of one key to its zero value.
func (l *loader) setDefault(target reflect.Value, key *Key) {
	if key.Default == "" {
		l.setDefaults(target)
		return
	}
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for word := range strings.FieldsSeq(key.Default) {
		n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: word})
	}
	l.decode(n, target, key.Name, key)
}

// getDefaultSection returns the value that a section has when the file omits it.
func getDefaultSection[T any](l *loader) T {
	var section T
	l.setDefaults(reflect.ValueOf(&section).Elem())
	return section
}

// decodeMapping lists the entries of n, and reports structural errors.
func (l *loader) decodeMapping(n *yaml.Node, field string) []mappingEntry {
	if n.Kind != yaml.MappingNode && !isNull(n) {
		l.rejectf(n, field, "must be a mapping; write each as key: value, with a space after the colon")
	}
	return listEntries(n, func(key *yaml.Node, reason string) {
		l.addProblem(l.newProblemAt(key, joinFieldPath(field, key.Value), reason))
	})
}

func (l *loader) decodeStruct(n *yaml.Node, v reflect.Value, field string) {
	keys := ListKeys(v.Type())
	for _, e := range l.decodeMapping(n, field) {
		i := slices.IndexFunc(keys, func(k Key) bool { return k.Name == e.key.Value })
		if i >= 0 {
			key, childField := &keys[i], joinFieldPath(field, keys[i].Name)
			l.decodeKey(e, v.FieldByIndex(key.Field.Index), childField, key)
			if m, ok := v.Addr().Interface().(interface{ getMachine() *Machine }); ok && !isNull(e.value) {
				l.checkLayerCollections(m.getMachine(), key.Name, childField)
			}
		} else if field != "" || !strings.HasPrefix(e.key.Value, "x-") {
			l.reportUnknownKey(e, field, keys)
		}
	}
	if n.Kind != yaml.MappingNode {
		return
	}
	for i := range keys {
		if key := &keys[i]; key.RequiredHint != "" && isEmpty(v.FieldByIndex(key.Field.Index)) {
			if missing := joinFieldPath(field, key.Name); !l.rejectedFields[missing] {
				l.rejectf(n, missing, "is missing; specify %s", key.RequiredHint)
			}
		}
	}
}

func isEmpty(v reflect.Value) bool { return v.IsZero() || v.Kind() == reflect.Slice && v.Len() == 0 }

// isCommaSeparable reports whether a list may be one string, as in Kubernetes flags, because no item can contain a comma.
func isCommaSeparable(list reflect.Value, key *Key) bool {
	switch list.Interface().(type) {
	case []netip.Prefix, []netip.Addr, []Address, []MAC, []HostPort, []Taint:
		return true
	}
	return len(key.OneOf) > 0 || slices.Contains([]string{"word", "host", "certificate name", "module", "package"}, key.format)
}

func (l *loader) decodeList(n *yaml.Node, v reflect.Value, field string, key *Key) {
	elements := listItems(n)
	if n.Kind == yaml.ScalarNode && n.Value == "" {
		elements = nil
	} else if n.Kind == yaml.ScalarNode && isCommaSeparable(v, key) {
		elements = nil
		for part := range strings.SplitSeq(n.Value, ",") {
			elements = append(elements, &yaml.Node{Kind: n.Kind, Value: part, Line: n.Line, Column: n.Column})
		}
	}
	list := reflect.MakeSlice(v.Type(), len(elements), len(elements))
	for i, element := range elements {
		childField := field
		if n.Kind == yaml.SequenceNode {
			childField = formatIndexPath(field, i)
		}
		if element = resolveAlias(element); isNull(element) || element.Kind == yaml.ScalarNode && strings.TrimSpace(element.Value) == "" {
			l.rejectf(element, childField, "is an empty item; set a value or remove it")
		} else {
			l.decodeNew(element, list.Index(i), childField, key)
		}
		if l.rejectedFields[childField] {
			l.markRejected(formatIndexPath(field, i))
		}
	}
	v.Set(list)
}

// decodeMap adds entries to a copy of the inherited map. An explicit null removes one.
func (l *loader) decodeMap(n *yaml.Node, v reflect.Value, field string, key *Key) {
	if !l.reserveInheritedEntries(n, field, v.Len()) {
		return
	}
	merged := reflect.MakeMap(v.Type())
	for name, value := range v.Seq2() {
		merged.SetMapIndex(name, value)
	}
	for _, e := range l.decodeMapping(n, field) {
		childField := joinFieldPath(field, e.key.Value)
		name, err := checkFormat(key.keyFormat, e.key.Value)
		if err != nil {
			l.rejectf(e.key, childField, "%v", err)
			continue
		}
		if isEmptyScalar(e.value) && v.Type().Elem().Kind() == reflect.Bool {
			l.rejectf(e.key, childField, "is empty; write true or false")
		}
		var value reflect.Value
		if !isNull(e.value) || e.value.Value == "" {
			value = reflect.New(v.Type().Elem()).Elem()
			l.decode(e.value, value, childField, key)
		}
		merged.SetMapIndex(reflect.ValueOf(name), value)
	}
	v.Set(merged)
}

// reserveInheritedEntries accounts for copying count entries, and reports whether the limit allows it.
func (l *loader) reserveInheritedEntries(n *yaml.Node, field string, count int) bool {
	before := l.inheritedCount
	l.inheritedCount += count
	if before <= maxInherited && l.inheritedCount > maxInherited {
		l.rejectf(n, field, "roles and nodes extend more than the limit of %d inherited entries; "+
			"move the settings that nodes share to a role", maxInherited)
	}
	return l.inheritedCount <= maxInherited
}

// decodeScalar returns the literal text of a scalar. Only the text format may contain line breaks.
func (l *loader) decodeScalar(n *yaml.Node, field string, key *Key) (string, bool) {
	if n.Kind == yaml.SequenceNode && len(n.Content) == 1 {
		n = resolveAlias(n.Content[0])
	}
	switch {
	case n.Kind != yaml.ScalarNode:
		l.rejectf(n, field, "must be a scalar; quote it if it contains a colon or brackets")
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" && n.Tag != "!!int" && n.Tag != "!!bool":
		l.rejectf(n, field, "has a YAML tag; quote a value that starts with !")
	case key.format == "text":
		return n.Value, true
	case strings.ContainsFunc(strings.TrimRight(n.Value, "\n"), isControl):
		l.rejectf(n, field, "contains a line break or control character; write it on one line")
	default:
		return strings.TrimRight(n.Value, "\n"), true
	}
	return "", false
}
