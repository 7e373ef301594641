package main

import (
	"bytes"
	"os"
	"reflect"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generateFiles("../../../..")
	testutil.NoError(t, err)
	for path, expected := range files {
		if actual, err := os.ReadFile(path); err != nil || !bytes.Equal(actual, expected) {
			t.Errorf("%s is out of date (%v): run go generate ./internal/export/schema", path, err)
		}
	}
}

func TestEveryKeyIsDescribed(t *testing.T) {
	docs, err := readComments("../../../../cluster")
	testutil.NoError(t, err)
	var walk func(reflect.Type)
	walk = func(owner reflect.Type) {
		for _, key := range cluster.ListKeys(owner) {
			if docs.getComment(key) == "" {
				t.Errorf("%s.%s needs a comment", key.Owner, key.Field.Name)
			}
			if inner, _ := getSectionType(key.Field.Type); inner != nil {
				walk(inner)
			}
		}
	}
	walk(reflect.TypeFor[cluster.Cluster]())
}
