// Package addons applies a cluster's initial objects: RBAC, tokens, add-ons and the user's manifests. Every
// control-plane machine runs it at every boot, so every step is idempotent.
package addons

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/bootstraptoken"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/host/await"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// A failed object is retried after a tenth of the elapsed time. Its error is logged once, after errorLogDelay.
const (
	minRetryDelay = 100 * time.Millisecond
	maxRetryDelay = 5 * time.Minute
	errorLogDelay = 20 * time.Second
)

var applyBackoff retry.Backoff = func(f retry.Failure) time.Duration {
	return min(max(f.Elapsed/10, minRetryDelay), maxRetryDelay)
}

// Run applies the manifests in dir and those in controlPlane.Remote, in name order, as soon as the API responds. A failed
// object or a slow download does not block the others. Run returns when nothing is left to retry.
func Run(ctx context.Context, c *kube.Client, dir string, controlPlane *config.ControlPlane) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := applier{client: c, generation: controlPlane.Generation, owners: owners{}, loggedErrors: map[string]bool{}}
	if err := r.loadManifests(dir); err != nil {
		return err
	}
	r.startDownloads(ctx, controlPlane.Remote)
	var recordErr error
	err := await.Until(ctx, "the API at "+c.Server(), func() error {
		if recordErr = bootstraptoken.RecordGeneration(ctx, c, r.generation, r.tokens); errors.Is(recordErr, bootstraptoken.ErrSuperseded) {
			return nil
		}
		return recordErr
	})
	if err != nil {
		return err
	}
	if err = recordErr; err == nil {
		err = r.applyAll(ctx)
	}
	if errors.Is(err, bootstraptoken.ErrSuperseded) {
		console.Printf(console.AddonsSuperseded, "skipping the bootstrap objects: %v", err)
		return nil
	}
	return err
}

type applier struct {
	client     *kube.Client
	generation int
	tokens     []*kube.Object
	tokensSet  bool
	manifests  []*manifest
	owners     owners
	// downloaded delivers the remote manifests. pendingDownloads counts those that have not been received yet.
	downloaded       chan *manifest
	pendingDownloads int
	loggedErrors     map[string]bool
	// overloaded is set once a request has timed out.
	overloaded atomic.Bool
}

func (r *applier) loadManifests(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("list the bootstrap manifests: %w", err)
	}
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return fmt.Errorf("read a bootstrap manifest: %w", err)
		}
		objects, err := kube.Decode(data)
		if err != nil {
			logSkipped(file.Name(), err)
		}
		m := &manifest{name: file.Name()}
		for _, object := range objects {
			if bootstraptoken.IsTokenSecret(object) {
				r.tokens = append(r.tokens, object)
			} else {
				m.pending = append(m.pending, object)
			}
		}
		r.addManifest(m)
	}
	return nil
}

func (r *applier) startDownloads(ctx context.Context, remotes []config.RemoteManifest) {
	r.downloaded, r.pendingDownloads = make(chan *manifest, len(remotes)), len(remotes)
	for _, remote := range remotes {
		go func() {
			objects, err := fetchManifest(ctx, remote)
			if err != nil && ctx.Err() == nil {
				logSkipped(remote.Name, err)
			}
			r.downloaded <- &manifest{name: remote.Name, pending: objects}
		}()
	}
}

func logSkipped(name string, err error) {
	console.Printf(console.AddonsManifestSkipped, "skipping manifest %s: %v", name, err)
}

func (r *applier) addManifest(m *manifest) {
	r.owners.addManifest(m)
	r.manifests = append(r.manifests, m)
	slices.SortFunc(r.manifests, func(a, b *manifest) int { return strings.Compare(a.name, b.name) })
}

func (r *applier) applyAll(ctx context.Context) error {
	for start := time.Now(); ; {
		failures := r.applyOnce(ctx)
		var retryTimer <-chan time.Time
		switch {
		case len(failures) == 0 && r.pendingDownloads == 0:
			console.Printf(console.AddonsApplied, "applied the bootstrap objects")
			return nil
		case len(failures) == 0:
		case errors.Is(failures[0], bootstraptoken.ErrSuperseded):
			return failures[0]
		default:
			retryTimer = time.After(applyBackoff.Delay(retry.Failure{Elapsed: time.Since(start)}))
		}
		for _, err := range failures {
			if time.Since(start) > errorLogDelay && !r.loggedErrors[err.Error()] {
				r.loggedErrors[err.Error()] = true
				console.Printf(console.AddonsApplyFailed, "%v", err)
			}
		}
		select {
		case <-ctx.Done():
			return errors.Join(append(failures, ctx.Err())...)
		case <-retryTimer:
		case m := <-r.downloaded:
			r.addManifest(m)
			r.pendingDownloads--
			start = time.Now()
		}
	}
}

// applyOnce makes one attempt at the tokens and at every pending object.
func (r *applier) applyOnce(ctx context.Context) (failures []error) {
	if !r.tokensSet {
		err := bootstraptoken.Set(ctx, r.client, r.generation, r.tokens)
		if r.tokensSet = err == nil; err != nil {
			failures = append(failures, err)
		}
		if errors.Is(err, bootstraptoken.ErrSuperseded) {
			return failures
		}
	}
	for _, m := range r.manifests {
		r.owners.removeOverridden(m)
		failures = append(failures, m.applyPending(ctx, r.client, &r.overloaded)...)
	}
	return failures
}
