// Package schema embeds the JSON Schema of the cluster file, which is generated from package cluster's types.
package schema

import _ "embed" // for the schema

//go:generate go run ./generate ../../..

// JSON is the schema.
//
//go:embed schema.json
var JSON []byte
