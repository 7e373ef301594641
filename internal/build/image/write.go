package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// ChecksumsFile lists the hashes of a directory's images, in sha256sum format.
const ChecksumsFile = "SHA256SUMS"

// Checksums maps a file's name to its SHA-256 in hex. An empty hash means that it was not computed.
type Checksums map[string]string

// WriteFiles writes files to dir and, if computeHashes is set, hashes them concurrently. After an error, dir may contain
// partial files.
func WriteFiles(ctx context.Context, dir string, files []File, computeHashes bool) (Checksums, error) {
	hashes := make([]string, len(files))
	group, ctx := errgroup.WithContext(ctx)
	for i, f := range files {
		group.Go(func() error {
			path := filepath.Join(dir, filepath.FromSlash(f.Name))
			err := os.MkdirAll(filepath.Dir(path), 0o755)
			if err == nil {
				err = f.Content.WriteFile(ctx, path, f.Mode)
			}
			// Remove the staging path from the error, since it is meaningless to the user.
			if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
				err = pathErr.Err
			}
			if err != nil {
				return fmt.Errorf("write %s: %w", f.Name, err)
			}
			return nil
		})
		if computeHashes {
			group.Go(func() (err error) {
				hashes[i], err = f.Content.SHA256(ctx)
				return err
			})
		}
	}
	err := group.Wait()
	sums := Checksums{}
	for i, f := range files {
		sums[f.Name] = hashes[i]
	}
	return sums, err
}

// MergeWithFile returns the new content of the checksum file in dir: the hashes in s, and the existing entries of other files
// that still exist.
func (s Checksums) MergeWithFile(dir string) ([]byte, error) {
	old, err := os.ReadFile(filepath.Join(dir, ChecksumsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	merged := Checksums{}
	for line := range strings.Lines(string(old)) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			merged[name] = sum
		}
	}
	maps.Copy(merged, s)
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		if merged[name] != "" {
			text = fmt.Appendf(text, "%s  %s\n", merged[name], name)
		}
	}
	return text, nil
}
