package pin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubekiln/kubekiln/internal/build/mirror"
	"github.com/kubekiln/kubekiln/internal/build/registry"
	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/release"
)

// baseImages are the components that kubekiln's base OS image contains.
var baseImages = []string{"pause", "coredns", "kube-network-policies"}

// pinImages pins the images sequentially, because they share the layout's index.
func (r *resolver) pinImages(ctx context.Context, images []release.Image) error {
	byName := func(a, b release.Image) int { return strings.Compare(a.Reference, b.Reference) }
	slices.SortFunc(images, byName)
	for _, image := range images {
		if err := r.pinImage(ctx, image); err != nil {
			return fmt.Errorf("lock %s: %w", image.Reference, err)
		}
	}
	slices.SortFunc(r.unpinned, byName)
	for _, image := range slices.Compact(r.unpinned) {
		if _, _, err := r.resolveImage(ctx, image, ""); err != nil {
			return fmt.Errorf("collect %s, which a manifest names: %w", image.Origin, err)
		}
		r.Log("not pinned    %s", image.Reference)
	}
	return nil
}

func (r *resolver) pinImage(ctx context.Context, image release.Image) (err error) {
	digest := r.Pins.Images[image.Reference]
	if digest == "" && r.hasLocalArchive(image) {
		r.Log("local archive %s", image.Reference)
		return r.copyLocalArchives(image)
	}
	if digest == "" || r.Mirror != "" {
		var source string
		if source, digest, err = r.resolveImage(ctx, image, digest); err != nil {
			return err
		}
		if err := r.saveBaseArchives(ctx, image.Component, source); err != nil {
			return err
		}
	}
	if !strings.Contains(image.Reference, "@") {
		r.result.Images[image.Reference] = digest
	}
	r.Log("%.12s  %s", strings.TrimPrefix(digest, "sha256:"), image.Reference)
	return nil
}

// resolveImage returns an image's digest and a pullable reference, and stores the image in the mirror if there is one. If
// the site's registry does not have the image yet, it queries the publisher's.
func (r *resolver) resolveImage(ctx context.Context, image release.Image, pin string) (source, digest string, err error) {
	var failures []error
	for _, reference := range slices.Compact([]string{image.Reference, cmp.Or(image.Origin, image.Reference)}) {
		if pin != "" {
			reference += "@" + pin
		}
		err := registry.TryEndpoints(ctx, r.Cluster.Registries, reference, func(ref name.Reference, options ...remote.Option) error {
			descriptor, err := remote.Get(ref, options...)
			if err != nil {
				return err
			}
			digest = descriptor.Digest.String()
			if r.Mirror == "" {
				return nil
			}
			return mirror.AddImage(r.Mirror, descriptor, image.Reference)
		})
		if err == nil {
			tagged, _, _ := strings.Cut(reference, "@")
			return tagged + "@" + digest, digest, nil
		}
		failures = append(failures, err)
	}
	return "", "", errors.Join(failures...)
}

// saveBaseArchives writes the archives that are needed to build the base OS with the mirror as the artifacts directory.
func (r *resolver) saveBaseArchives(ctx context.Context, component, source string) error {
	if r.Mirror == "" || !slices.Contains(baseImages, component) {
		return nil
	}
	for _, arch := range r.baseArchitectures {
		if err := mirror.SaveArchive(ctx, r.Mirror, r.Cluster.Registries, source, arch, component); err != nil {
			return err
		}
	}
	return nil
}

// hasLocalArchive reports whether the artifacts directory contains the image, in which case a registry's digest would not
// match.
func (r *resolver) hasLocalArchive(image release.Image) bool {
	return slices.ContainsFunc(r.baseArchitectures, func(arch string) bool {
		_, ok := r.release.FindLocalImage(arch, image.Component)
		return ok
	})
}

func (r *resolver) copyLocalArchives(image release.Image) error {
	for _, arch := range r.baseArchitectures {
		if local, ok := r.release.FindLocalImage(arch, image.Component); ok && r.Mirror != "" {
			if err := download.Copy(mirror.GetArchivePath(r.Mirror, arch, image.Component), local, ""); err != nil {
				return err
			}
		}
	}
	return nil
}
