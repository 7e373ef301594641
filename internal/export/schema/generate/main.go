// Command generate writes the cluster file's JSON Schema and settings reference from the types of
// package cluster. Its argument is the root of the checkout.
package main

import (
	"log"
	"os"
	"path/filepath"
	"reflect"

	"github.com/kubekiln/kubekiln/cluster"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate ROOT")
	}
	files, err := generateFiles(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for path, content := range files {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generateFiles returns the content of each generated file by its path.
func generateFiles(root string) (map[string][]byte, error) {
	docs, err := readComments(filepath.Join(root, "cluster"))
	if err != nil {
		return nil, err
	}
	rootType := reflect.TypeFor[cluster.Cluster]()
	schema, err := docs.renderSchemaFile(rootType)
	return map[string][]byte{
		filepath.Join(root, "internal/export/schema/schema.json"): schema,
		filepath.Join(root, "docs/settings.md"):                   docs.renderReference(rootType),
	}, err
}
