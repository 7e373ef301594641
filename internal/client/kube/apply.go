package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubekiln/kubekiln/internal/lib/redact"
)

// FieldManager owns the fields that kubekiln applies.
const FieldManager = "kubekiln"

// Object is an object of any kind.
type Object = unstructured.Unstructured

// Decode returns the objects of a manifest: YAML or JSON, with any number of documents and Lists.
func Decode(manifest []byte) ([]*Object, error) {
	var objects []*Object
	documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifest), 4096)
	for i := 1; ; i++ {
		var document runtime.RawExtension
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d: %w", i, redact.YAMLError(err))
		}
		if len(document.Raw) == 0 {
			continue
		}
		decoded, _, err := unstructured.UnstructuredJSONScheme.Decode(document.Raw, nil, nil)
		if runtime.IsMissingKind(err) {
			// The library's message quotes the document, which may be a Secret.
			return nil, fmt.Errorf("document %d has no kind", i)
		} else if err != nil {
			return nil, fmt.Errorf("document %d: %w", i, err)
		}
		switch decoded := decoded.(type) {
		case *Object:
			objects = append(objects, decoded)
		case *unstructured.UnstructuredList:
			for j := range decoded.Items {
				objects = append(objects, &decoded.Items[j])
			}
		}
	}
}

// Apply creates or updates object by server-side apply, and forces ownership of the fields that it sets.
func (c *Client) Apply(ctx context.Context, object *Object) error {
	r, err := c.ResolveResource(ctx, object)
	if err != nil {
		return err
	}
	request := r.newRequest(http.MethodPatch, object.GetName()).SetHeader("Content-Type", string(types.ApplyYAMLPatchType))
	_, err = sendJSON[struct{}](ctx, request.Param("fieldManager", FieldManager).Param("force", "true"), object)
	return err
}

// ResolveResource returns the collection that object belongs to. As in kubectl, a namespaced object without a namespace
// uses "default".
func (c *Client) ResolveResource(ctx context.Context, object *Object) (Resource[Object], error) {
	apiVersion, kind := object.GetAPIVersion(), object.GroupVersionKind()
	if apiVersion == "" || object.GetName() == "" {
		return Resource[Object]{}, errors.New("the object is missing apiVersion or metadata.name")
	}
	if _, cached := c.kinds.Load(kind); !cached {
		served, err := sendJSON[metav1.APIResourceList](ctx, c.Request(http.MethodGet, getGroupPath(apiVersion)), nil)
		if err != nil {
			return Resource[Object]{}, fmt.Errorf("look up %s: %w", apiVersion, err)
		}
		for _, resource := range served.APIResources {
			if !strings.Contains(resource.Name, "/") {
				c.kinds.Store(kind.GroupVersion().WithKind(resource.Kind), resource)
			}
		}
	}
	found, cached := c.kinds.Load(kind)
	if !cached {
		return Resource[Object]{}, fmt.Errorf("the API has no kind %s in %s", kind.Kind, apiVersion)
	}
	resource, namespace := found.(metav1.APIResource), object.GetNamespace()
	if !resource.Namespaced {
		namespace = ""
	} else if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	return For[Object](c, apiVersion, namespace, resource.Name), nil
}
