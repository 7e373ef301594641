package baseos

import (
	"context"
	"encoding/json"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/baseos/imagesplit"
	"github.com/kubekiln/kubekiln/internal/build/cache"
	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/internal/client/unpack"
	"github.com/kubekiln/kubekiln/internal/lib/filehash"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/release"
)

// kubernetesInputs contains all inputs of the Kubernetes layer.
type kubernetesInputs struct {
	Arch       string
	Kubernetes string
	Downloads  []machine.Download
	Images     []containerImage
	Squash     []string
}

// newKubernetesLayer returns the layer that contains the binaries and the container images. A node mounts it at the
// directory of config.BaseManifest, and its opt directory at /opt.
func newKubernetesLayer(o Options) (layer, error) {
	downloads, err := o.Release.Downloads(o.Arch, release.ImageBinaries...)
	if err != nil {
		return layer{}, err
	}
	images := listContainerImages(o)
	for i := range images {
		if err := images[i].computeHash(o.Release); err != nil {
			return layer{}, err
		}
	}
	s := kubernetesInputs{o.Arch, o.Cluster.Kubernetes.String(), downloads, images, squashfsOptions}
	entry, err := cache.GetEntry("kubernetes", s.toCacheKey())
	return layer{"the Kubernetes layer", entry, func(ctx context.Context, dir string) (*slot.Manifest, error) {
		workDir := filepath.Join(dir, "work")
		manifest := &slot.Manifest{Version: slot.FormatVersion, Arch: s.Arch, Kubernetes: s.Kubernetes}
		images, err := s.populateRoot(ctx, o, workDir, manifest)
		if err != nil {
			return nil, err
		}
		if err := createKubernetesImage(ctx, dir, filepath.Join(workDir, "root"), images); err != nil {
			return nil, err
		}
		if err := os.RemoveAll(workDir); err != nil {
			return nil, err
		}
		verity, err := appendVerityTree(ctx, dir, slot.FileKubernetes)
		manifest.Verity = map[string]slot.Verity{slot.FileKubernetes: verity}
		return manifest, err
	}}, err
}

// toCacheKey returns s without the URLs of downloads that have a known hash, so that changing the mirror does not
// invalidate the cache.
func (s kubernetesInputs) toCacheKey() kubernetesInputs {
	s.Downloads = slices.Clone(s.Downloads)
	for i := range s.Downloads {
		if d := &s.Downloads[i]; d.SHA256 != "" {
			d.URL, d.ChecksumURL = "", ""
		}
	}
	return s
}

// populateRoot installs the software under workDir/root and lists it in manifest. It returns the split images, whose files it
// does not install.
func (s kubernetesInputs) populateRoot(ctx context.Context, o Options, workDir string, manifest *slot.Manifest) ([]imagesplit.Image, error) {
	root := filepath.Join(workDir, "root")
	images, err := s.addImages(ctx, o, workDir, filepath.Join(root, path.Base(config.ImagesDir)), manifest)
	if err == nil {
		err = s.addBinaries(ctx, o, root, manifest)
	}
	if err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(manifest, "", " ")
	if err != nil {
		return nil, err
	}
	return images, os.WriteFile(filepath.Join(root, path.Base(config.BaseManifest)), data, 0o644)
}

func (s kubernetesInputs) addBinaries(ctx context.Context, o Options, root string, manifest *slot.Manifest) error {
	client := download.Client{Attempts: 4, Log: o.Progress.Printf}
	for _, d := range s.Downloads {
		local, _ := o.Release.FindLocalFile(d)
		if err := unpack.InstallBinaries(ctx, client, root, d, local); err != nil {
			return err
		}
		for _, binary := range d.Binaries {
			sum, err := filehash.SHA256(filepath.Join(root, binary.Path))
			if err != nil {
				return err
			}
			component := slot.Component{Kind: slot.KindBinary, Name: path.Base(binary.Path), SHA256: sum}
			if local == "" {
				component.Source = stripCredentials(d.URL)
			}
			manifest.Components = append(manifest.Components, component)
		}
	}
	return nil
}

func (s kubernetesInputs) addImages(
	ctx context.Context, o Options, workDir, dir string, manifest *slot.Manifest,
) (splitImages []imagesplit.Image, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for _, image := range s.Images {
		archive := filepath.Join(workDir, image.Name+".tar")
		if err := image.writeArchive(ctx, o, archive); err != nil {
			return nil, err
		}
		sum, err := filehash.SHA256(archive)
		if err != nil {
			return nil, err
		}
		manifest.Components = append(manifest.Components,
			slot.Component{Kind: slot.KindImage, Name: image.Name, Source: image.Reference, SHA256: sum})
		parts, err := image.installArchive(archive, dir)
		if err != nil {
			return nil, err
		}
		splitImages = append(splitImages, parts...)
	}
	return splitImages, nil
}

// stripCredentials removes the user information and the query, which may be secret, from a mirror's URL.
func stripCredentials(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}
