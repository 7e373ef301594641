// Package apply applies one object of a manifest, for the agent and for the commands that update a running cluster.
package apply

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// IsOverload reports whether the API server had no capacity for a request.
func IsOverload(err error) bool {
	return apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || apierrors.IsTooManyRequests(err) || errors.Is(err, context.DeadlineExceeded)
}

// Object applies object by server-side apply or, if it has config.CreateOnlyAnnotation, creates it if it is missing.
// The error never quotes the values of a Secret.
func Object(ctx context.Context, c *kube.Client, object *kube.Object) (err error) {
	if _, createOnly := object.GetAnnotations()[config.CreateOnlyAnnotation]; createOnly {
		err = createIfMissing(ctx, c, object)
	} else {
		err = c.Apply(ctx, object)
	}
	if err == nil {
		return nil
	}
	var statusErr *apierrors.StatusError
	if object.GetKind() == "Secret" && errors.As(err, &statusErr) && !apierrors.IsNotFound(err) && !IsOverload(err) {
		// The server's message may quote the Secret's values.
		err = fmt.Errorf("the API rejected it with status %d %s", statusErr.ErrStatus.Code, statusErr.ErrStatus.Reason)
	}
	return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
}

func createIfMissing(ctx context.Context, c *kube.Client, object *kube.Object) error {
	resource, err := c.ResolveResource(ctx, object)
	if err != nil {
		return err
	}
	// For an existing Service with a fixed cluster IP, Create reports the IP conflict instead of AlreadyExists.
	if _, err := resource.Get(ctx, object.GetName()); !apierrors.IsNotFound(err) {
		return err
	}
	if _, err := resource.Create(ctx, object); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
