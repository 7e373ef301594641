// Package ociarchive builds container images from local files, so that tests need no registry.
package ociarchive

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Image is a container image of one uncompressed layer.
type Image struct {
	Reference string
	Config    v1.Config
	// Files maps a path in the image to the local file that provides its content. Each is executable.
	Files map[string]string
	// Links maps a path in the image to its target.
	Links map[string]string
}

// Image builds the image for an architecture.
func (i Image) Image(arch string) (v1.Image, error) {
	layer, err := i.buildLayer()
	if err != nil {
		return nil, fmt.Errorf("pack %s: %w", i.Reference, err)
	}
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: i.Config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(img, static.NewLayer(layer, types.DockerUncompressedLayer))
}

// Write saves the image in the format of "docker save".
func (i Image) Write(file, arch string) error {
	tag, err := name.NewTag(i.Reference)
	if err != nil {
		return err
	}
	img, err := i.Image(arch)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(file, tag, img)
}

func (i Image) buildLayer() ([]byte, error) {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}); err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(i.Links)) {
		if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: path[1:], Linkname: i.Links[path], Mode: 0o777}); err != nil {
			return nil, err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(i.Files)) {
		content, err := os.ReadFile(i.Files[path])
		if err != nil {
			return nil, err
		}
		if err := w.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return layer.Bytes(), err
}
