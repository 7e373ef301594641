package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"

	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Resource is a collection of objects of type T. Its errors are those of
// k8s.io/apimachinery/pkg/api/errors, so IsNotFound and the like apply.
type Resource[T any] struct {
	client         *Client
	path           string
	labels, fields string
}

// For returns any collection, for example For[appsv1.Deployment](c, "apps/v1", "kube-system",
// "deployments"). An empty namespace selects all namespaces.
func For[T any](c *Client, apiVersion, namespace, plural string) Resource[T] {
	if namespace != "" {
		plural = path.Join("namespaces", namespace, plural)
	}
	return Resource[T]{client: c, path: path.Join(getGroupPath(apiVersion), plural)}
}

func getGroupPath(apiVersion string) string {
	if apiVersion == "v1" {
		return "/api/v1"
	}
	return "/apis/" + apiVersion
}

// Nodes returns the Nodes.
func (c *Client) Nodes() Resource[corev1.Node] { return For[corev1.Node](c, "v1", "", "nodes") }

// Pods returns the Pods of a namespace.
func (c *Client) Pods(namespace string) Resource[corev1.Pod] {
	return For[corev1.Pod](c, "v1", namespace, "pods")
}

// Secrets returns the Secrets of a namespace.
func (c *Client) Secrets(namespace string) Resource[corev1.Secret] {
	return For[corev1.Secret](c, "v1", namespace, "secrets")
}

// ConfigMaps returns the ConfigMaps of a namespace.
func (c *Client) ConfigMaps(namespace string) Resource[corev1.ConfigMap] {
	return For[corev1.ConfigMap](c, "v1", namespace, "configmaps")
}

// Leases returns the Leases of a namespace.
func (c *Client) Leases(namespace string) Resource[coordinationv1.Lease] {
	return For[coordinationv1.Lease](c, "coordination.k8s.io/v1", namespace, "leases")
}

// CSR is a certificate signing request.
type CSR = certificatesv1.CertificateSigningRequest

// CSRs returns the CertificateSigningRequests.
func (c *Client) CSRs() Resource[CSR] {
	return For[CSR](c, "certificates.k8s.io/v1", "", "certificatesigningrequests")
}

// WithLabels filters List and StartWatch by a label selector.
func (r Resource[T]) WithLabels(selector string) Resource[T] {
	r.labels = selector
	return r
}

// WithFields filters List and StartWatch by a field selector.
func (r Resource[T]) WithFields(selector string) Resource[T] {
	r.fields = selector
	return r
}

// Get reads one object.
func (r Resource[T]) Get(ctx context.Context, name string) (*T, error) {
	return sendJSON[T](ctx, r.newRequest(http.MethodGet, name), nil)
}

// List reads all objects.
func (r Resource[T]) List(ctx context.Context) ([]*T, error) {
	all, err := r.listAll(ctx)
	if err != nil {
		return nil, err
	}
	return all.Items, nil
}

const listPageSize = "500"

// listAll reads a consistent list page by page.
func (r Resource[T]) listAll(ctx context.Context) (*list[T], error) {
	all := &list[T]{}
	for {
		page, err := sendJSON[list[T]](ctx, r.newListRequest().Param("limit", listPageSize).Param("continue", all.Metadata.Continue), nil)
		if apierrors.IsResourceExpired(err) {
			// etcd compacted the revision between two pages. A second paginated list could fail in the same way.
			return sendJSON[list[T]](ctx, r.newListRequest(), nil)
		} else if err != nil {
			return nil, err
		}
		all.Metadata, all.Items = page.Metadata, append(all.Items, page.Items...)
		if page.Metadata.Continue == "" {
			return all, nil
		}
	}
}

// Create stores a new object. It needs no apiVersion or kind.
func (r Resource[T]) Create(ctx context.Context, object *T) (*T, error) {
	return sendJSON[T](ctx, r.newRequest(http.MethodPost, ""), object)
}

// Update replaces an object, or a subresource such as "NAME/status". It fails with a conflict if the
// object carries a resource version that is no longer current.
func (r Resource[T]) Update(ctx context.Context, name string, object *T) (*T, error) {
	return sendJSON[T](ctx, r.newRequest(http.MethodPut, name), object)
}

// Merge changes an object or subresource by a JSON merge patch, which is marshalled from patch.
func (r Resource[T]) Merge(ctx context.Context, name string, patch any) (*T, error) {
	request := r.newRequest(http.MethodPatch, name).SetHeader("Content-Type", string(types.MergePatchType))
	return sendJSON[T](ctx, request, patch)
}

// Delete deletes an object.
func (r Resource[T]) Delete(ctx context.Context, name string) error {
	_, err := sendRequest(ctx, r.newRequest(http.MethodDelete, name))
	return err
}

type list[T any] struct {
	Metadata metav1.ListMeta `json:"metadata"`
	Items    []*T            `json:"items"`
}

func (r Resource[T]) newRequest(verb, name string) *rest.Request {
	return r.client.Request(verb, path.Join(r.path, name)).SetHeader("Content-Type", "application/json")
}

func (r Resource[T]) newListRequest() *rest.Request {
	return r.newRequest(http.MethodGet, "").Param("labelSelector", r.labels).Param("fieldSelector", r.fields)
}

func sendJSON[T any](ctx context.Context, request *rest.Request, body any) (*T, error) {
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, fmt.Errorf("encode the request for %s: %w", request.URL().Path, err)
		}
		request.Body(data)
	}
	data, err := sendRequest(ctx, request)
	if err != nil {
		return nil, err
	}
	var response T
	if err := json.Unmarshal(data, &response); err != nil {
		return nil, fmt.Errorf("decode the response from %s: %w", request.URL().Path, err)
	}
	return &response, nil
}
