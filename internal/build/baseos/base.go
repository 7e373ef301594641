// Package baseos builds the base OS of kubekiln's image with Debian's tools, and caches it. A base contains no secret.
package baseos

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/cache"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/release"
)

// Options specifies the base to build.
type Options struct {
	Cluster *cluster.Cluster
	Release *release.Set
	Arch    string
	// Refresh downloads Debian's packages again, even if the cache has a base.
	Refresh  bool
	Progress *progress.Reporter
}

const baseFileName = "base.tar"

// EnsureCached returns the path of the base in the cache, and builds it first if it is not cached.
func EnsureCached(ctx context.Context, o Options) (string, error) {
	loader, err := newLoaderLayer(o.Arch, o.Cluster.Base.DebianMirror)
	if err != nil {
		return "", err
	}
	debian, err := newDebianLayer(o.Arch, o.Cluster)
	if err != nil {
		return "", err
	}
	kubernetes, err := newKubernetesLayer(o)
	if err != nil {
		return "", err
	}
	layers := []layer{loader, debian, kubernetes}
	entry, err := cache.GetEntry("base", []string{loader.entry.Dir, debian.entry.Dir, kubernetes.entry.Dir})
	if err != nil {
		return "", err
	}
	if entry.Exists() && !o.Refresh {
		return entry.Path(baseFileName), nil
	}
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("a base can only be built on Linux: "+
			"run \"kubekiln base FILE --arch %s --out base.tar\" there or in a container, and pass --base base.tar", o.Arch)
	}

	o.Progress.StartStep("Building the base OS for %s with Kubernetes %s; this is done once and takes a few minutes", o.Arch, o.Cluster.Kubernetes)
	defer o.Progress.FinishStep()
	group, groupCtx := errgroup.WithContext(ctx)
	for _, l := range layers {
		group.Go(func() error { return l.ensureCached(groupCtx, o.Refresh && l.entry != kubernetes.entry) })
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	err = selectWriter(entry, o.Refresh)(ctx, func(dir string) error { return assembleBase(ctx, dir, o, layers) })
	return entry.Path(baseFileName), err
}

// assembleBase merges the layers' members and manifests into one base file in dir.
func assembleBase(ctx context.Context, dir string, o Options, layers []layer) error {
	manifest := slot.Manifest{
		Version: slot.FormatVersion, Arch: o.Arch, Kubernetes: o.Cluster.Kubernetes.String(),
		Verity: map[string]slot.Verity{}, SHA256: map[string]string{},
	}
	var archive slot.Archive
	for _, l := range layers {
		part, err := l.readManifest()
		if err != nil {
			return err
		}
		maps.Copy(manifest.Verity, part.Verity)
		maps.Copy(manifest.SHA256, part.SHA256)
		manifest.Packages = append(manifest.Packages, part.Packages...)
		manifest.Components = append(manifest.Components, part.Components...)
		for _, name := range slices.Sorted(maps.Keys(part.SHA256)) {
			f, err := os.Open(l.entry.Path(name))
			if err != nil {
				return err
			}
			defer f.Close()
			content, err := extent.FromFile(f)
			if err != nil {
				return err
			}
			archive = archive.With(name, content)
		}
	}
	data, err := json.MarshalIndent(manifest, "", " ")
	if err != nil {
		return err
	}
	content, err := append(slot.Archive{{Name: slot.FileManifest, Content: extent.FromBytes(data)}}, archive...).Encode()
	if err != nil {
		return err
	}
	return content.WriteFile(ctx, cache.Entry{Dir: dir}.Path(baseFileName), 0o644)
}
