package main

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"net/netip"
	"reflect"
	"strings"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
)

// schema is the part of JSON Schema draft 7 that the cluster file needs.
type schema struct {
	Schema               string             `json:"$schema,omitempty"`
	Title                string             `json:"title,omitempty"`
	Description          string             `json:"description,omitempty"`
	Type                 []string           `json:"type,omitempty"`
	Enum                 []string           `json:"enum,omitempty"`
	Minimum              json.Number        `json:"minimum,omitempty"`
	Maximum              json.Number        `json:"maximum,omitempty"`
	Default              any                `json:"default,omitempty"`
	Required             []string           `json:"required,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	PatternProperties    map[string]*schema `json:"patternProperties,omitempty"`
	AdditionalProperties any                `json:"additionalProperties,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	AnyOf                []*schema          `json:"anyOf,omitempty"`
}

// scalarTypeNames names the types that are scalars in the file, though they are not Go strings.
var scalarTypeNames = map[reflect.Type]string{
	reflect.TypeFor[time.Duration]():     "duration",
	reflect.TypeFor[fs.FileMode]():       "octal number",
	reflect.TypeFor[netip.Addr]():        "IP address",
	reflect.TypeFor[netip.Prefix]():      "IP range",
	reflect.TypeFor[cluster.Address]():   "IP address",
	reflect.TypeFor[cluster.HostPort]():  "host:port",
	reflect.TypeFor[cluster.PortRange](): "port range",
	reflect.TypeFor[cluster.Ports]():     "ports",
	reflect.TypeFor[cluster.Version]():   "version",
	reflect.TypeFor[cluster.Taint]():     "taint",
	reflect.TypeFor[cluster.SizeMatch](): "size",
	reflect.TypeFor[cluster.File]():      "local file",
	reflect.TypeFor[cluster.Manifest]():  "path or URL",
}

// newScalarSchema also allows YAML numbers and booleans, since the loader uses their literal text.
func newScalarSchema(extraTypes ...string) *schema {
	return &schema{Type: append([]string{"string", "number", "boolean", "null"}, extraTypes...)}
}

func (c fieldComments) renderSchemaFile(rootType reflect.Type) ([]byte, error) {
	root := c.buildSchema(rootType, cluster.Key{})
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "kubekiln cluster file"
	root.PatternProperties = map[string]*schema{"^x-": {Description: "Ignored. Use it to define YAML anchors."}}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	err := encoder.Encode(root)
	return out.Bytes(), err
}

func (c fieldComments) buildSchema(t reflect.Type, key cluster.Key) *schema {
	switch {
	case scalarTypeNames[t] != "":
		return newScalarSchema()
	case t == reflect.TypeFor[cluster.Secret]():
		s := newScalarSchema("object")
		s.Properties = map[string]*schema{"env": {Type: []string{"string"}}, "file": {Type: []string{"string"}}}
		s.AdditionalProperties = false
		return s
	case t == reflect.TypeFor[cluster.Args]():
		return &schema{Type: []string{"object", "null"}, AdditionalProperties: newScalarSchema("array")}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return c.buildSchema(t.Elem(), key)
	case reflect.Bool:
		return &schema{Type: []string{"boolean", "null"}}
	case reflect.Int:
		return &schema{Type: []string{"integer", "null"}, Minimum: json.Number(key.Range[0]), Maximum: json.Number(key.Range[1])}
	case reflect.String:
		s := newScalarSchema()
		s.Enum = key.OneOf
		return s
	case reflect.Slice:
		item := c.buildSchema(t.Elem(), key)
		if item.Properties != nil {
			return &schema{Type: []string{"array", "null"}, Items: item}
		}
		return &schema{AnyOf: []*schema{{Type: []string{"array"}, Items: item}, item}}
	case reflect.Map:
		return &schema{Type: []string{"object", "null"}, AdditionalProperties: c.buildSchema(t.Elem(), key)}
	case reflect.Struct:
		return c.buildObjectSchema(t)
	}
	return &schema{}
}

func (c fieldComments) buildObjectSchema(t reflect.Type) *schema {
	s := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, AdditionalProperties: false}
	if t == reflect.TypeFor[cluster.DiskMatch]() {
		s.Type = append(s.Type, "string")
	}
	for _, key := range cluster.ListKeys(t) {
		property := c.buildSchema(key.Field.Type, key)
		property.Description = c.getComment(key)
		if key.Default != "" {
			property.Default = getDefaultValue(key)
		}
		if key.RequiredHint != "" {
			s.Required = append(s.Required, key.Name)
		}
		s.Properties[key.Name] = property
	}
	return s
}

func getDefaultValue(key cluster.Key) any {
	switch key.Field.Type.Kind() {
	case reflect.Slice:
		return strings.Fields(key.Default)
	case reflect.Bool, reflect.Int:
		return json.RawMessage(key.Default)
	}
	return key.Default
}
