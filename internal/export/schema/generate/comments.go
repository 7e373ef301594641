package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
)

// fieldComments maps Type.Field to the field's doc comment, on one line.
type fieldComments map[string]string

func readComments(dir string) (fieldComments, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	docs := fieldComments{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for n := range ast.Preorder(file) {
			if spec, ok := n.(*ast.TypeSpec); ok {
				docs.addStruct(spec)
			}
		}
	}
	return docs, nil
}

func (c fieldComments) addStruct(spec *ast.TypeSpec) {
	s, ok := spec.Type.(*ast.StructType)
	if !ok {
		return
	}
	for _, field := range s.Fields.List {
		for _, name := range field.Names {
			c[spec.Name.Name+"."+name.Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
		}
	}
}

func (c fieldComments) getComment(key cluster.Key) string {
	return c[key.Owner.Name()+"."+key.Field.Name]
}
