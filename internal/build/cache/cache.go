// Package cache stores expensive build results in the user's cache directory, keyed by a hash of their inputs.
package cache

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kubekiln/kubekiln/internal/lib/filelock"
)

// Entry is a directory that is either complete or absent.
type Entry struct{ Dir string }

// GetEntry returns the entry for kind and inputs, which must marshal to JSON.
func GetEntry[T any](kind string, inputs T) (Entry, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return Entry{}, fmt.Errorf("find the cache directory: %w", err)
	}
	key, err := json.Marshal(inputs)
	if err != nil {
		return Entry{}, err
	}
	sum := sha256.Sum256(key)
	return Entry{filepath.Join(root, "kubekiln", "images", fmt.Sprintf("%s-%x", kind, sum[:12]))}, nil
}

// Path returns the path of a file in the entry.
func (e Entry) Path(name string) string { return filepath.Join(e.Dir, name) }

// Exists reports whether the entry is complete.
func (e Entry) Exists() bool {
	_, err := os.Stat(e.Dir)
	return err == nil
}

// Ensure creates the entry by calling populate with an empty directory, unless the entry exists. If several processes
// request the same entry, one populates it and the others wait.
func (e Entry) Ensure(ctx context.Context, populate func(dir string) error) error {
	if e.Exists() {
		return nil
	}
	return e.populateLocked(ctx, false, populate)
}

// Replace is like Ensure, but also replaces an existing entry, which is preserved if populate fails.
func (e Entry) Replace(ctx context.Context, populate func(dir string) error) error {
	return e.populateLocked(ctx, true, populate)
}

func (e Entry) populateLocked(ctx context.Context, replace bool, populate func(dir string) error) error {
	lockDir := filepath.Join(filepath.Dir(e.Dir), "locks", filepath.Base(e.Dir))
	if err := os.MkdirAll(lockDir, 0o755); err != nil {
		return err
	}
	lock, err := filelock.Lock(ctx, lockDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if e.Exists() && !replace {
		return nil
	}
	stagingDir := e.Dir + ".new"
	if err := os.RemoveAll(stagingDir); err != nil {
		return err
	}
	if err := os.Mkdir(stagingDir, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(stagingDir)
	if err := populate(stagingDir); err != nil {
		return err
	}
	if err := syncFiles(stagingDir); err != nil {
		return err
	}
	if err := e.Remove(); err != nil {
		return err
	}
	return os.Rename(stagingDir, e.Dir)
}

// Remove deletes the entry atomically.
func (e Entry) Remove() error {
	if !e.Exists() {
		return nil
	}
	old := e.Dir + ".old"
	if err := os.RemoveAll(old); err != nil {
		return err
	}
	if err := os.Rename(e.Dir, old); err != nil {
		return err
	}
	return os.RemoveAll(old)
}

func syncFiles(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		f, err := os.OpenFile(filepath.Join(dir, entry.Name()), os.O_RDWR, 0)
		if err != nil {
			return err
		}
		err = f.Sync()
		f.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
