package cluster

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubekiln/kubekiln/internal/lib/upstream"
)

// managedKubeletFields are the KubeletConfiguration fields on which other generated files depend.
var managedKubeletFields = map[string]string{
	"apiVersion":               "kubekiln sets this; remove it",
	"kind":                     "kubekiln sets this; remove it",
	"port":                     managedFlags["kubelet"]["port"],
	"cgroupDriver":             managedFlags["kubelet"]["cgroup-driver"],
	"containerRuntimeEndpoint": managedFlags["kubelet"]["container-runtime-endpoint"],
}

// decodeKubeletConfig decodes the fields under prefix, each as the type that the kubelet expects, so that
// a threshold of 0 remains a string. Maps merge by key at every level, and null removes an inherited field.
func (l *loader) decodeKubeletConfig(n *yaml.Node, inherited any, field, prefix, elementKind string) map[string]any {
	inheritedFields, _ := inherited.(map[string]any)
	if !l.reserveInheritedEntries(n, field, len(inheritedFields)) {
		return inheritedFields
	}
	merged := map[string]any{}
	maps.Copy(merged, inheritedFields)
	for _, e := range l.decodeMapping(n, field) {
		name, entryField := e.key.Value, joinFieldPath(field, e.key.Value)
		kind, err := elementKind, error(nil)
		if reason, isManaged := managedKubeletFields[prefix+name]; isManaged {
			err = errors.New(reason)
		} else if kind == "" && !l.isFull() {
			kind, err = lookUpKind(upstream.KubeletFields(), "KubeletConfiguration field", prefix+name, l.cluster.Kubernetes)
		}
		switch {
		case err != nil:
			l.rejectf(e.key, entryField, "%v", err)
		case isNull(e.value):
			delete(merged, name)
		case prefix+name == "tlsCipherSuites" && isEmptyList(e.value):
			l.rejectf(e.key, entryField, "is an empty list, for which the kubelet allows all of Go's default suites; list the suites, or remove the key")
		default:
			merged[name] = l.decodeKubeletValue(e.value, merged[name], entryField, prefix+name, kind)
		}
		if enabled, isBool := merged[name].(bool); isBool && prefix == "featureGates." && !l.isFull() {
			if err := checkFeatureGate(name, enabled, l.cluster.Kubernetes); err != nil {
				l.rejectf(e.key, entryField, "%v", err)
			}
		}
	}
	return merged
}

func (l *loader) decodeKubeletValue(n *yaml.Node, inherited any, field, path, kind string) any {
	if inner, isList := strings.CutPrefix(kind, "list:"); isList {
		list := make([]any, len(listItems(n)))
		for i, item := range listItems(n) {
			list[i] = l.decodeKubeletValue(resolveAlias(item), nil, formatIndexPath(field, i), path, inner)
		}
		return list
	}
	if inner, isMap := strings.CutPrefix(kind, "map:"); isMap {
		return l.decodeKubeletConfig(n, inherited, field, path+".", inner)
	}
	switch kind {
	case "object":
		return l.decodeKubeletConfig(n, inherited, field, path+".", "")
	case "":
		return nil
	case "bool":
		var enabled bool
		l.decode(n, reflect.ValueOf(&enabled).Elem(), field, &Key{})
		return enabled
	}
	text, ok := l.decodeScalar(n, field, &Key{})
	value, err := parseTypedValue(kind, text)
	if err == nil {
		err = checkKubeletValue(path, text)
	}
	if ok && err != nil {
		l.rejectf(n, field, "%v", err)
	}
	return value
}

func parseTypedValue(kind, text string) (any, error) {
	if err := checkValueType(kind, text); err != nil {
		return nil, err
	}
	switch kind {
	case "int", "int32", "uint":
		n, err := strconv.ParseInt(text, 10, 64)
		return n, requireValid(err == nil, text, "a decimal number; write only digits")
	case "float":
		f, _ := strconv.ParseFloat(text, 64)
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return nil, fmt.Errorf("%s would be rejected at startup; write a number", quoteRedacted(text))
		}
		return f, nil
	}
	return text, nil
}
