package baseos

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/cache"
)

// newLoaderLayer returns the layer that contains GRUB and iPXE. Its packages are only extracted, since none of the tools
// needs configuration.
func newLoaderLayer(arch, mirror string) (layer, error) {
	packages := []string{"base-files", "coreutils", "dash", "tar", "dosfstools", "mtools", "ipxe", "grub-efi-" + arch + "-bin"}
	if arch == "amd64" {
		packages = append(packages, "grub-pc-bin")
	}
	b, err := newBootstrap("loader", arch, "extract", mirror, packages)
	if err != nil {
		return layer{}, err
	}
	entry, err := cache.GetEntry("loader", b)
	return layer{"the boot loader", entry, func(ctx context.Context, dir string) (*slot.Manifest, error) {
		if err := b.buildRoot(ctx, dir, os.DevNull); err != nil {
			return nil, err
		}
		for _, name := range []string{slot.FileESP512, slot.FileESP4096} {
			if err := trimZeros(filepath.Join(dir, name)); err != nil {
				return nil, err
			}
		}
		return &slot.Manifest{}, nil
	}}, err
}

// trimZeros removes the trailing zero bytes of the file at path.
func trimZeros(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.Truncate(path, int64(len(bytes.TrimRight(data, "\x00"))))
}
