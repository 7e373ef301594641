package main

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
)

const introduction = `# Settings

<!-- Generated from the types in cluster/ by: go generate ./internal/export/schema -->

Every key of the cluster file. [The cluster file](cluster-file.md) describes how values are parsed and how
roles and nodes override ` + "`machine`" + `. A secret is a string, ` + "`{env: NAME}` or `{file: PATH}`" + `.
`

// renderReference returns a page with a table for the plain top-level keys, and one for each section.
func (c fieldComments) renderReference(rootType reflect.Type) []byte {
	var plain, sections bytes.Buffer
	const head = "| Key | Value | Default | Description |\n| --- | --- | --- | --- |\n"
	for _, key := range cluster.ListKeys(rootType) {
		inner, suffix := getSectionType(key.Field.Type)
		if inner == nil {
			c.writeRow(&plain, "", key)
			continue
		}
		fmt.Fprintf(&sections, "\n## %s\n\n%s\n", key.Name, c.getComment(key))
		if key.Field.Type.Kind() != reflect.Map {
			sections.WriteString("\n" + head)
			c.writeRows(&sections, key.Name+suffix, inner)
		}
	}
	return []byte(introduction + "\n" + head + plain.String() + sections.String())
}

// getSectionType returns the struct type of the keys nested under t, if any, and the suffix of their parent path.
func getSectionType(t reflect.Type) (inner reflect.Type, suffix string) {
	suffix = "."
	if t.Kind() == reflect.Slice {
		suffix = "[]."
	}
	if k := t.Kind(); k == reflect.Slice || k == reflect.Pointer || k == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || scalarTypeNames[t] != "" {
		return nil, ""
	}
	return t, suffix
}

func (c fieldComments) writeRows(w *bytes.Buffer, prefix string, t reflect.Type) {
	for _, key := range cluster.ListKeys(t) {
		// A node's machine keys are listed under machine.
		if key.Owner != t && key.Owner == reflect.TypeFor[cluster.Machine]() {
			continue
		}
		c.writeRow(w, prefix, key)
		if inner, suffix := getSectionType(key.Field.Type); inner != nil {
			c.writeRows(w, prefix+key.Name+suffix, inner)
		}
	}
}

func (c fieldComments) writeRow(w *bytes.Buffer, prefix string, key cluster.Key) {
	description, defaultText, _ := strings.Cut(c.getComment(key), " Default: ")
	switch {
	case key.RequiredHint != "":
		defaultText = "required"
	case key.Default != "":
		defaultText = formatCodeList(strings.Fields(key.Default))
	}
	line := fmt.Sprintf("| `%s%s` | %s | %s | %s |\n", prefix, key.Name, describeType(key.Field.Type, key), strings.TrimSuffix(defaultText, "."), description)
	w.WriteString(strings.ReplaceAll(line, "<", `\<`))
}

func describeType(t reflect.Type, key cluster.Key) string {
	switch kind := t.Kind(); {
	case scalarTypeNames[t] != "":
		return scalarTypeNames[t]
	case t == reflect.TypeFor[cluster.Secret]():
		return "secret"
	case kind == reflect.Pointer:
		return describeType(t.Elem(), key)
	case kind == reflect.Slice:
		return "list: " + describeType(t.Elem(), key)
	case len(key.OneOf) > 0:
		return formatCodeList(key.OneOf)
	case kind == reflect.Int:
		return key.Range[0] + " to " + key.Range[1]
	default:
		return map[reflect.Kind]string{reflect.Bool: "boolean", reflect.String: "string", reflect.Map: "map", reflect.Struct: "keys below"}[kind]
	}
}

func formatCodeList(values []string) string { return "`" + strings.Join(values, "`, `") + "`" }
