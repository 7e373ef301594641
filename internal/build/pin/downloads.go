package pin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/internal/lib/filehash"
	"github.com/kubekiln/kubekiln/internal/lib/imageref"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/release"
)

// pinDownload pins one file, and collects it if there is a mirror.
func (r *resolver) pinDownload(ctx context.Context, d machine.Download) (err error) {
	// The publisher's checksum takes precedence over the hash of a copy in the artifacts directory.
	if d.URL != "" && d.ChecksumURL != "" {
		d.SHA256 = r.Pins.Downloads[d.URL]
		d.SHA256, err = r.client.ResolveChecksum(ctx, d)
	}
	switch {
	case err != nil:
	case r.Mirror != "":
		d.SHA256, err = r.mirrorFile(ctx, d)
	case d.SHA256 == "":
		d.SHA256, err = r.client.HashURL(ctx, d.URL)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", d.Name, err)
	}
	r.Log("%s  %s", d.SHA256[:min(12, len(d.SHA256))], d.Name)
	if d.URL != "" {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.result.Downloads[release.GetPinKey(d.URL)] = d.SHA256
	}
	return nil
}

// mirrorFile stores a file in the mirror, unless it is already present, and returns its SHA-256.
func (r *resolver) mirrorFile(ctx context.Context, d machine.Download) (sum string, err error) {
	file := filepath.Join(r.Mirror, filepath.FromSlash(d.Name))
	if sum, err = filehash.SHA256(file); err != nil || sum != d.SHA256 {
		if local, _ := r.release.FindLocalFile(d); d.URL == "" {
			sum, err = d.SHA256, download.Copy(file, local, d.SHA256)
		} else {
			sum, err = r.client.Save(ctx, file, d.URL, d.SHA256)
		}
	}
	if err == nil && filepath.Ext(file) == ".yaml" {
		err = r.recordManifestImages(file, release.IsAddon(d))
	}
	return sum, err
}

// recordManifestImages records a manifest's images by the references that nodes pull. images.repository applies only to add-ons.
func (r *resolver) recordManifestImages(manifest string, addon bool) error {
	text, err := os.ReadFile(manifest)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, match := range regexp.MustCompile(`(?m)^[ -]*image: +["']?([a-z0-9][^\s"']*)`).FindAllSubmatch(text, -1) {
		image := release.Image{Reference: string(match[1]), Origin: string(match[1])}
		if addon {
			image.Reference = imageref.RewriteRepository(r.Cluster.Images.Repository, image.Origin)
		}
		r.unpinned = append(r.unpinned, image)
	}
	return nil
}
