package baseos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/baseos/imagesplit"
	"github.com/kubekiln/kubekiln/internal/build/registry"
	"github.com/kubekiln/kubekiln/release"
)

// containerImage is one archive in config.ImagesDir.
type containerImage struct {
	Name string
	// Reference is the image reference that a node requests. It is empty for a user-provided archive, which contains its
	// image names.
	Reference string
	// SHA256 is the hash of the local archive, if the image is not pulled.
	SHA256 string
	// Split is set for the large images that every cluster starts with.
	Split bool

	file string
}

// preloadPrefix is the name prefix of the images in images.preload.
const preloadPrefix = "preload-"

// listContainerImages lists the images that a node must have without a registry.
func listContainerImages(o Options) []containerImage {
	components := []string{"pause", "coredns"}
	if o.Cluster.Network.CNI == cluster.CNIBuiltin {
		components = append(components, "kube-network-policies")
	}
	var images []containerImage
	for _, c := range components {
		file, _ := o.Release.FindLocalImage(o.Arch, c)
		images = append(images, containerImage{Name: c, Reference: o.Release.Image(c), Split: c != "pause", file: file})
	}
	for i, entry := range o.Cluster.Images.Preload {
		image := containerImage{Name: fmt.Sprint(preloadPrefix, i+1)}
		if cluster.IsArchive(entry) {
			image.file = o.Cluster.ResolvePath(entry)
		} else {
			image.Reference = o.Release.PinReference(entry)
		}
		images = append(images, image)
	}
	return images
}

func (image *containerImage) computeHash(r *release.Set) (err error) {
	if image.file == "" {
		return nil
	}
	if image.SHA256, err = r.Hash(image.file); err != nil {
		return fmt.Errorf("read the container image %s: %w", image.Name, err)
	}
	return nil
}

// writeArchive writes the image's archive to path.
func (image containerImage) writeArchive(ctx context.Context, o Options, path string) error {
	source := image.file
	if source == "" {
		source = filepath.Join(filepath.Dir(path), "pulled")
		defer os.Remove(source)
		if err := registry.SaveImage(ctx, o.Cluster.Registries, image.Reference, o.Arch, source); err != nil {
			return fmt.Errorf("%w\nWithout a registry, add an archive of the image to artifacts.directory or images.preload (see docs/images.md)", err)
		}
	}
	if err := copyImageArchive(path, source, image.Reference); err != nil {
		return fmt.Errorf("copy the container image archive %s: %w", source, err)
	}
	return nil
}

// installArchive moves archive to dir. For a split image, it instead writes a stub to dir and returns the image whose files the
// layer must contain. An OCI archive is never split, because the library cannot read it.
func (image containerImage) installArchive(archive, dir string) ([]imagesplit.Image, error) {
	parts, err := imagesplit.Open(archive, image.Reference)
	if !image.Split || err != nil {
		return nil, os.Rename(archive, filepath.Join(dir, filepath.Base(archive)))
	}
	unnamed := archive + ".stub"
	if err := parts.WriteStub(unnamed, name.MustParseReference("stub")); err != nil {
		return nil, err
	}
	return []imagesplit.Image{parts}, copyImageArchive(filepath.Join(dir, parts.StubName()), unnamed, image.Reference)
}
