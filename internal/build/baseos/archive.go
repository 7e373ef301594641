package baseos

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// maxIndexSize limits the size of an archive's image index.
const maxIndexSize = 4 << 20

// renamersByIndexFile maps the index file of each archive format to the function that renames the image in it.
var renamersByIndexFile = map[string]func(indexJSON []byte, reference string) ([]byte, error){
	"manifest.json": renameDockerImage,
	"index.json":    renameOCIImage,
}

// copyImageArchive copies a Docker or OCI archive. If reference is not empty, the archive's single image is renamed to
// it. Layers are copied unchanged, so that a node does not have to decompress uncompressed ones.
func copyImageArchive(targetPath, sourcePath, reference string) error {
	in, err := os.Open(sourcePath)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(targetPath)
	if err != nil {
		return err
	}
	defer out.Close()

	r, w := tar.NewReader(in), tar.NewWriter(out)
	hasIndex := false
	for {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("not an uncompressed tar archive: %w", err)
		}
		rename, isIndex := renamersByIndexFile[path.Clean(h.Name)]
		hasIndex = hasIndex || isIndex
		var indexJSON []byte
		if isIndex && reference != "" {
			if indexJSON, err = io.ReadAll(io.LimitReader(r, maxIndexSize)); err != nil {
				return err
			}
			if indexJSON, err = rename(indexJSON, reference); err != nil {
				return fmt.Errorf("%s: %w", h.Name, err)
			}
			h.Size = int64(len(indexJSON))
		}
		if err := w.WriteHeader(h); err != nil {
			return err
		}
		if indexJSON != nil {
			_, err = w.Write(indexJSON)
		} else {
			_, err = io.Copy(w, r)
		}
		if err != nil {
			return err
		}
	}
	if !hasIndex {
		return errors.New("the archive has neither manifest.json nor index.json: create it with docker save, or skopeo copy to oci-archive")
	}
	return errors.Join(w.Close(), out.Close())
}

var errNotOneImage = errors.New("the archive must contain exactly one image")

func renameDockerImage(indexJSON []byte, reference string) ([]byte, error) {
	var images tarball.Manifest
	if err := json.Unmarshal(indexJSON, &images); err != nil {
		return nil, err
	}
	if len(images) != 1 {
		return nil, errNotOneImage
	}
	images[0].RepoTags = []string{reference}
	return json.Marshal(images)
}

func renameOCIImage(indexJSON []byte, reference string) ([]byte, error) {
	var index v1.IndexManifest
	if err := json.Unmarshal(indexJSON, &index); err != nil {
		return nil, err
	}
	if len(index.Manifests) != 1 {
		return nil, errNotOneImage
	}
	// containerd uses this name verbatim, and the kubelet requests the fully qualified form.
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return nil, err
	}
	qualifiedName := parsed.Name()
	if parsed.Context().RegistryStr() == name.DefaultRegistry {
		qualifiedName = strings.TrimPrefix(qualifiedName, "index.")
	}
	index.Manifests[0].Annotations = map[string]string{"io.containerd.image.name": qualifiedName}
	return json.Marshal(index)
}
