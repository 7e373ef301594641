package image

import (
	"context"
	"os"

	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
)

// CheckBaseReplaceable fails unless path is absent, an earlier base, or an empty file as from mktemp.
func CheckBaseReplaceable(path string) error {
	if info, _ := os.Stat(path); info == nil || info.Size() == 0 && info.Mode().IsRegular() {
		return nil
	}
	existing, err := images.OpenBase(path)
	if err != nil {
		return err
	}
	return existing.Close()
}

// CopyBase atomically replaces destination with a sparse copy of the base at source.
func CopyBase(ctx context.Context, destination, source string) error {
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer in.Close()
	content, err := extent.FromFile(in)
	if err != nil {
		return err
	}
	out, err := atomicfile.Create(destination, 0o644)
	if err != nil {
		return err
	}
	defer out.Discard()
	if err := content.WriteSparse(ctx, out.File); err != nil {
		return err
	}
	return out.Commit()
}
