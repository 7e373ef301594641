// Package tokens rotates the bootstrap tokens of a project's worker roles, and applies them to the running cluster.
package tokens

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubekiln/kubekiln/internal/admin/apiclient"
	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/build/transaction"
	"github.com/kubekiln/kubekiln/internal/client/bootstraptoken"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	manifests "github.com/kubekiln/kubekiln/units/addons"
)

// ErrUnreachable means that the cluster's API was not ready, so no change was attempted.
var ErrUnreachable = errors.New("nothing has changed, since the cluster cannot be reached")

// Rotation describes the replacement of the tokens of some roles.
type Rotation struct {
	Roles []string
	// Server is the URL of the API, or empty for the addresses in the cluster file.
	Server string
	// Offline leaves the running cluster unchanged, so the old tokens remain valid there.
	Offline bool
}

// Rotate generates the new tokens and rebuilds the output. It updates the cluster before the output is committed, because
// user data must never contain a token that the cluster does not accept.
func Rotate(ctx context.Context, p *project.Project, r Rotation, output transaction.Options) error {
	for _, role := range r.Roles {
		if err := p.RotateToken(role, time.Now()); err != nil {
			return err
		}
	}
	_, err := transaction.Build(ctx, p, output, transaction.Hooks{BeforeCommit: func(*outputdir.Tree, *transaction.Result) error {
		if r.Offline {
			return nil
		}
		return Apply(ctx, p, r.Server)
	}})
	return err
}

// Apply applies the current token of every worker role to the cluster at server, and revokes its other kubekiln tokens.
func Apply(ctx context.Context, p *project.Project, server string) error {
	if err := p.CheckTokens(); err != nil {
		return err
	}
	client, err := apiclient.New(p, server)
	if err != nil {
		return err
	}
	if err := client.CheckReady(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	var secrets []*kube.Object
	for _, role := range p.WorkerRoles() {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(manifests.NewTokenSecret(p.Cluster, role, p.Secrets.Token(role)))
		if err != nil {
			return err
		}
		secrets = append(secrets, &kube.Object{Object: fields})
	}
	switch err := bootstraptoken.Set(ctx, client, p.Secrets.Generation(), secrets); {
	case errors.Is(err, bootstraptoken.ErrSuperseded):
		return fmt.Errorf("%w; %s is out of date, so get the copy with which they were last changed", err, p.SecretsFile)
	case err != nil:
		return fmt.Errorf("%w\nThe cluster may have applied part of the change: run this command again", err)
	}
	return nil
}
