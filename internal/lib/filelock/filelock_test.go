package filelock

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestLockIsExclusiveAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	first, err := Lock(canceled, dir)
	testutil.NoError(t, err)
	if entries := testutil.Must(os.ReadDir(dir)); len(entries) > 0 && runtime.GOOS != "windows" {
		t.Errorf("got directory entries %v while locked, expected none", entries)
	}
	if _, err := Lock(canceled, dir); !errors.Is(err, context.Canceled) {
		t.Fatalf("the second Lock returned %v, expected context.Canceled", err)
	}
	time.AfterFunc(3*pollInterval, func() { first.Close() })
	second, err := Lock(t.Context(), dir)
	testutil.NoError(t, err)
	testutil.NoError(t, second.Close())
	if entries := testutil.Must(os.ReadDir(dir)); len(entries) > 0 {
		t.Errorf("got directory entries %v after Close, expected none", entries)
	}
}

func TestLockFailsForMissingDirectory(t *testing.T) {
	if _, err := Lock(t.Context(), filepath.Join(t.TempDir(), "missing")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got error %v, expected fs.ErrNotExist", err)
	}
}
