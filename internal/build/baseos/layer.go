package baseos

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/cache"
	"github.com/kubekiln/kubekiln/internal/lib/filehash"
)

// layer is a part of a base that is built and cached separately: archive members and their part of the manifest.
type layer struct {
	// description names the layer in error messages.
	description string
	entry       cache.Entry
	// build writes the members, and no other files, to dir.
	build func(ctx context.Context, dir string) (*slot.Manifest, error)
}

// selectWriter returns entry.Replace for a refresh, so that a failed refresh preserves the cached entry.
func selectWriter(entry cache.Entry, refresh bool) func(context.Context, func(dir string) error) error {
	if refresh {
		return entry.Replace
	}
	return entry.Ensure
}

// ensureCached builds the layer if it is not cached, or if refresh is set.
func (l layer) ensureCached(ctx context.Context, refresh bool) error {
	err := selectWriter(l.entry, refresh)(ctx, func(dir string) error {
		manifest, err := l.build(ctx, dir)
		if err != nil {
			return err
		}
		if manifest.SHA256, err = hashFiles(dir); err != nil {
			return err
		}
		data, err := json.Marshal(manifest)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, slot.FileManifest), data, 0o644)
	})
	if err != nil {
		return fmt.Errorf("build %s: %w", l.description, err)
	}
	return nil
}

func (l layer) readManifest() (*slot.Manifest, error) {
	data, err := os.ReadFile(l.entry.Path(slot.FileManifest))
	if err != nil {
		return nil, err
	}
	var m slot.Manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("read the cache entry %s: %w", l.entry.Dir, err)
	}
	return &m, nil
}

func hashFiles(dir string) (map[string]string, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	sums := map[string]string{}
	for _, file := range files {
		if sums[file.Name()], err = filehash.SHA256(filepath.Join(dir, file.Name())); err != nil {
			return nil, err
		}
	}
	return sums, nil
}
