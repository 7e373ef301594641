package cache

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func TestEnsurePopulatesEntryOnceAndAtomically(t *testing.T) {
	entry := Entry{filepath.Join(t.TempDir(), "entry")}
	var populateCount atomic.Int32
	populate := func(result error) func(string) error {
		return func(dir string) error {
			populateCount.Add(1)
			return errors.Join(os.WriteFile(filepath.Join(dir, "file"), nil, 0o600), result)
		}
	}
	if err := entry.Ensure(t.Context(), populate(os.ErrInvalid)); !errors.Is(err, os.ErrInvalid) || entry.Exists() {
		t.Fatalf("got error %v and Exists() = %t, expected os.ErrInvalid and false", err, entry.Exists())
	}
	var builders sync.WaitGroup
	for range 4 {
		builders.Go(func() {
			err := entry.Ensure(t.Context(), populate(nil))
			if _, statErr := os.Stat(entry.Path("file")); err != nil || statErr != nil {
				t.Error(err, statErr)
			}
		})
	}
	if builders.Wait(); populateCount.Load() != 2 {
		t.Errorf("got %d populate calls, expected 2: one failed and one successful", populateCount.Load())
	}
	if err := entry.Remove(); err != nil || entry.Exists() {
		t.Errorf("Remove failed or the entry still exists: %v", err)
	}
}

func TestReplacePreservesEntryIfPopulateFails(t *testing.T) {
	entry := Entry{filepath.Join(t.TempDir(), "entry")}
	for _, step := range []struct {
		content, expected string
		populateErr       error
	}{{"first", "first", nil}, {"second", "first", os.ErrInvalid}, {"third", "third", nil}} {
		err := entry.Replace(t.Context(), func(dir string) error {
			return errors.Join(os.WriteFile(filepath.Join(dir, "file"), []byte(step.content), 0o600), step.populateErr)
		})
		if actual, _ := os.ReadFile(entry.Path("file")); string(actual) != step.expected || !errors.Is(err, step.populateErr) {
			t.Errorf("Replace with %q returned %v and left %q, expected %q", step.content, err, actual, step.expected)
		}
	}
}
