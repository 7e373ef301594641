package kube

import (
	"slices"
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	const a, b = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}`
	for manifest, expected := range map[string][]string{
		"":                                    nil,
		"# nothing\n---\n---\n":               nil,
		"---\n" + a + "\n---\n# x\n---\n" + b: {"a", "b"},
		b + "\n" + b:                          {"b", "b"},
		"apiVersion: v1\r\nkind: List\r\nitems: [" + a + ", " + b + "]\r\n": {"a", "b"},
	} {
		objects, err := Decode([]byte(manifest))
		var names []string
		for _, object := range objects {
			names = append(names, object.GetName())
		}
		if err != nil || !slices.Equal(names, expected) {
			t.Errorf("Decode(%q) = %v, %v, expected %v", manifest, names, err, expected)
		}
	}
}

func TestDecodeErrorHasDocumentIndexButNoContent(t *testing.T) {
	for _, invalid := range []string{"stringData: {password: hunter2}", "kind: Secret\nstringData: {password: hunter2", "- hunter2"} {
		_, err := Decode([]byte("apiVersion: v1\nkind: ConfigMap\n---\n" + invalid))
		if err == nil || !strings.Contains(err.Error(), "document 2") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, expected an error with the document index and without the password", invalid, err)
		}
	}
}

func TestDecodeErrorOmitsSecretValues(t *testing.T) {
	if _, err := Decode([]byte("kind: Secret\nstringData: {password: *hunter2}\n")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error is %v, expected one without the password", err)
	}
}
