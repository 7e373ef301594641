package cluster

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decodeSpecial decodes the types that have several syntaxes or custom merge rules, and reports
// whether v is one.
func (l *loader) decodeSpecial(n *yaml.Node, v reflect.Value, field string, key *Key) bool {
	switch p := v.Addr().Interface().(type) {
	case *map[string]Machine, *[]Node:
		// decodeRoles and decodeNodes read them, once the settings that they inherit are known.
		l.deferredNodes[field] = n
		if field == "nodes" {
			v.Set(reflect.ValueOf(make([]Node, min(len(listItems(n)), 1))))
		}
	case *Secret:
		l.decodeSecret(n, p, field, key)
	case *File:
		l.decodeFile(n, p, field, key)
	case *Manifest:
		l.decodeManifest(n, p, field)
	case *Args:
		l.decodeArgs(n, p, field)
	case *map[string]any:
		*p = l.decodeKubeletConfig(n, *p, field, "", "")
	case *[]MachineFile:
		decodeNamedList(l, n, p, field, func(f MachineFile) string { return f.Path })
	case *[]Unit:
		decodeNamedList(l, n, p, field, func(u Unit) string { return u.Name })
	case *Unit:
		l.decodeStruct(n, v, field)
		if e, _ := resolvePathSegment(n, "enabled"); e.value == nil || isNull(e.value) {
			p.Enabled = p.Content == "" || strings.Contains(p.Content, "[Install]")
		}
	case *DiskMatch:
		// A match is replaced as a unit, since criteria merged from two layers would match no disk.
		*p = DiskMatch{}
		if n.Kind == yaml.ScalarNode {
			l.decode(n, reflect.ValueOf(&p.Path).Elem(), field, &Key{format: "device"})
		} else {
			l.decodeStruct(n, v, field)
			l.checkDiskCriteria(n, field)
		}
	default:
		return false
	}
	return true
}

// decodeNamedList decodes a list whose items replace the inherited ones of the same name.
func decodeNamedList[T any](l *loader, n *yaml.Node, list *[]T, field string, name func(T) string) {
	if !l.reserveInheritedEntries(n, field, len(*list)) {
		return
	}
	var explicit []T
	l.decodeList(n, reflect.ValueOf(&explicit).Elem(), field, &Key{})
	names := uniqueValues[string]{}
	for i, item := range explicit {
		names.addUnique(l.problemCollector, name(item), formatIndexPath(field, i))
	}
	retained := slices.DeleteFunc(slices.Clone(*list), func(item T) bool { return names[name(item)] != "" })
	*list = slices.Concat(retained, explicit)
}

// uniqueValues maps each value that must be unique to the field that set it first.
type uniqueValues[T comparable] map[T]string

func (c uniqueValues[T]) addUnique(r *problemCollector, value T, field string) {
	var zero T
	if first, isDuplicate := c[value]; isDuplicate {
		r.errorf(field, "%v is also in %s; the value must be unique", value, r.describeLocation(first))
	} else if value != zero {
		c[value] = field
	}
}
