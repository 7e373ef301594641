package mirror

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/registry"
)

// Push copies the images in the mirror directory dir to the first registry that nodes try, and calls onPushed with each
// new reference. It skips and returns the images that nodes pull directly from their publisher.
func Push(ctx context.Context, c *cluster.Cluster, dir string, onPushed func(name string)) (skipped []string, err error) {
	collected, err := layout.ImageIndexFromPath(filepath.Join(dir, imagesDir))
	if err != nil {
		return nil, fmt.Errorf("%s contains no images; kubekiln lock --mirror collects them: %w", dir, err)
	}
	listed, err := collected.IndexManifest()
	if err != nil {
		return nil, fmt.Errorf("read the images in %s: %w", dir, err)
	}
	for _, image := range listed.Manifests {
		reference := image.Annotations[refNameAnnotation]
		endpoints, err := registry.ListEndpoints(ctx, c.Registries, reference)
		if err != nil {
			return nil, fmt.Errorf("read the images in %s: %w", dir, err)
		}
		inSiteRepository := c.Images.Repository != "" && strings.HasPrefix(reference, c.Images.Repository+"/")
		if mirrored := len(endpoints) > 1; !inSiteRepository && !mirrored {
			skipped = append(skipped, reference)
			continue
		}
		if err := pushImage(collected, image, endpoints[0]); err != nil {
			return nil, fmt.Errorf("push %s: %w", endpoints[0].Reference, err)
		}
		onPushed(endpoints[0].Reference.String())
	}
	return skipped, nil
}

func pushImage(collected v1.ImageIndex, image v1.Descriptor, destination registry.Endpoint) (err error) {
	var content remote.Taggable
	if image.MediaType.IsIndex() {
		content, err = collected.ImageIndex(image.Digest)
	} else {
		content, err = collected.Image(image.Digest)
	}
	if err != nil {
		return err
	}
	return remote.Push(destination.Reference, content, destination.Options...)
}
