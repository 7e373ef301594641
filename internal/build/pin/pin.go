// Package pin resolves the checksums of a cluster's downloads and the digests of its images, and can collect their content in a
// mirror directory.
package pin

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/release"
)

const (
	maxAttempts            = 4
	maxConcurrentDownloads = 4
)

// Options configures Resolve.
type Options struct {
	Cluster *cluster.Cluster
	// Pins are the existing pins. Those that still apply are retained, and mirrored content must match them.
	Pins release.Pins
	// Mirror is the directory that receives all downloads and images, or empty.
	Mirror string
	// Log receives a line for each item and each retry. It is called from several goroutines.
	Log func(format string, args ...any)
}

type resolver struct {
	Options
	release           *release.Set
	baseArchitectures []string
	client            download.Client

	mu     sync.Mutex
	result release.Pins
	// unpinned lists the images that collected manifests name.
	unpinned []release.Image
}

// Resolve returns a pin for everything that the cluster downloads from a publisher, and for nothing else.
func Resolve(ctx context.Context, o Options) (release.Pins, error) {
	set, artifacts, baseArchitectures, err := project.CollectRequirements(ctx, o.Cluster, o.Pins)
	if err != nil {
		return release.Pins{}, err
	}
	r := newResolver(o, set, baseArchitectures)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentDownloads)
	for _, d := range artifacts.Downloads {
		group.Go(func() error { return r.pinDownload(groupCtx, d) })
	}
	if err := group.Wait(); err != nil {
		return release.Pins{}, err
	}
	return r.result, r.pinImages(ctx, artifacts.Images)
}

func newResolver(o Options, set *release.Set, baseArchitectures []string) *resolver {
	return &resolver{
		Options: o, release: set, baseArchitectures: baseArchitectures, client: download.Client{Attempts: maxAttempts, Log: o.Log},
		result: release.Pins{Downloads: map[string]string{}, Images: map[string]string{}},
	}
}
