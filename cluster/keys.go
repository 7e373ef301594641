package cluster

import (
	"reflect"
	"strings"
	"sync"
)

// Key describes one key of the cluster file, from the tags of its field. The loader, the JSON Schema
// and the settings reference all read it.
type Key struct {
	Name string
	// Owner is the struct that declares Field. Field.Index starts at the struct passed to ListKeys.
	Owner reflect.Type
	Field reflect.StructField
	// Default is the value when the file has none. A list's items are separated by spaces.
	Default string
	// RequiredHint describes the expected value of a required key. It is empty for an optional key.
	RequiredHint string
	// OneOf lists the allowed values. Case is ignored.
	OneOf []string
	// Range contains the minimum and maximum of an integer key, and is otherwise empty.
	Range []string
	// format and keyFormat name the formats of text values and of a map's keys.
	format, keyFormat string
	// emptyHint is the error hint for a key that may be omitted, but must not be null or empty.
	emptyHint string
}

var keyCache sync.Map

// ListKeys lists the keys of one of this package's struct types, in the order of its fields.
func ListKeys(t reflect.Type) []Key {
	if keys, ok := keyCache.Load(t); ok {
		return keys.([]Key)
	}
	var keys []Key
	for _, f := range reflect.VisibleFields(t) {
		name := f.Tag.Get("yaml")
		if f.Anonymous || name == "" || name == "-" {
			continue
		}
		owner := t
		if len(f.Index) > 1 {
			owner = t.Field(f.Index[0]).Type
		}
		allowedValues := strings.Fields(f.Tag.Get("oneof"))
		if f.Type == reflect.TypeFor[Platform]() {
			allowedValues = ListPlatformNames()
		}
		keys = append(keys, Key{
			Name: name, Owner: owner, Field: f,
			Default: f.Tag.Get("default"), RequiredHint: f.Tag.Get("need"),
			OneOf: allowedValues, Range: strings.Fields(f.Tag.Get("range")),
			format: f.Tag.Get("is"), keyFormat: f.Tag.Get("keys"), emptyHint: f.Tag.Get("nonempty"),
		})
	}
	keyCache.Store(t, keys)
	return keys
}
