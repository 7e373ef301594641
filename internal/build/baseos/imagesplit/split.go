// Package imagesplit separates a container image into its files, which stay in the OS image, and a stub that a node imports
// instead. Importing the complete image would hash and copy every byte twice at the first boot.
package imagesplit

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// Image is a container image, identified by its content and by the reference that nodes request.
type Image struct {
	v1.Image
	// ID is the name of the directory that contains the files. It depends on the content and the reference.
	ID string
}

// Open reads a Docker archive of one image.
func Open(archive, reference string) (Image, error) {
	image, err := tarball.ImageFromPath(archive, nil)
	if err != nil {
		return Image{}, err
	}
	config, err := image.ConfigName()
	return Image{image, fmt.Sprintf("%.16x", sha256.Sum256([]byte(reference+config.Hex)))}, err
}

// WriteFiles adds the image's files to w, under dir/ID.
func (i Image) WriteFiles(w *tar.Writer, dir string) error {
	toLayerPath := func(file string) string { return path.Join(dir, i.ID, path.Clean("/"+file)) }
	flat := mutate.Extract(i)
	defer flat.Close()
	for r := tar.NewReader(flat); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if h.Name = toLayerPath(h.Name); h.Typeflag == tar.TypeLink {
			h.Linkname = toLayerPath(h.Linkname)
		}
		// Use only the numeric IDs, so that the workstation's accounts do not affect ownership.
		h.Uname, h.Gname = "", ""
		if err := w.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.Copy(w, r); err != nil {
			return err
		}
	}
}

// StubName is the name of the stub's archive, and of the one file in its one layer.
func (i Image) StubName() string { return config.StubPrefix + i.ID }

// WriteStub writes a Docker archive of an image that has the same config and none of the files.
func (i Image) WriteStub(archive string, ref name.Reference) error {
	config, err := i.ConfigFile()
	if err != nil {
		return err
	}
	config = config.DeepCopy()
	config.RootFS.DiffIDs, config.History = nil, nil
	stub, err := mutate.ConfigFile(empty.Image, config)
	if err != nil {
		return err
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	if err := errors.Join(w.WriteHeader(&tar.Header{Name: i.StubName(), Mode: 0o444}), w.Close()); err != nil {
		return err
	}
	if stub, err = mutate.AppendLayers(stub, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer)); err != nil {
		return err
	}
	return tarball.WriteToFile(archive, ref, stub)
}
