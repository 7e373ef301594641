// Package mirror stores container images in a mirror directory for an air-gapped site, and pushes them to the site's registry.
package mirror

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/match"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/registry"
)

// imagesDir is the OCI layout in a mirror directory.
const imagesDir = "images"

// refNameAnnotation is the annotation by which tools find an image in a layout.
const refNameAnnotation = "org.opencontainers.image.ref.name"

// AddImage stores an image under reference in the mirror directory dir, and replaces any image with that reference. It stores
// every platform, since the image's digest covers them all. It is not safe for concurrent use.
func AddImage(dir string, descriptor *remote.Descriptor, reference string) error {
	layoutDir := filepath.Join(dir, imagesDir)
	out, err := layout.FromPath(layoutDir)
	if errors.Is(err, fs.ErrNotExist) {
		out, err = layout.Write(layoutDir, empty.Index)
	}
	if err != nil {
		return err
	}
	annotations, matcher := layout.WithAnnotations(map[string]string{refNameAnnotation: reference}), match.Name(reference)
	if descriptor.MediaType.IsIndex() {
		index, err := descriptor.ImageIndex()
		if err != nil {
			return err
		}
		return out.ReplaceIndex(index, matcher, annotations)
	}
	image, err := descriptor.Image()
	if err != nil {
		return err
	}
	return out.ReplaceImage(image, matcher, annotations)
}

// GetArchivePath returns the path of a component's image archive in the mirror directory dir.
func GetArchivePath(dir, arch, component string) string {
	return filepath.Join(dir, arch, component+".tar")
}

// SaveArchive pulls one architecture of the image source, and stores it as the archive of component in the mirror directory dir.
func SaveArchive(ctx context.Context, dir string, registries []cluster.Registry, source, arch, component string) error {
	file := GetArchivePath(dir, arch, component)
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	if err := registry.SaveImage(ctx, registries, source, arch, file+".partial"); err != nil {
		return err
	}
	return os.Rename(file+".partial", file)
}
