//go:build linux

package debian

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// GetOrBuild returns the path of the cache entry for name and keyParts, calling build to create it if it is missing. Concurrent
// test processes wait for a single build, and a killed build leaves no entry.
func GetOrBuild(t testing.TB, name string, keyParts []string, build func(path string)) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	testutil.NoError(t, err)
	sum := sha256.Sum256([]byte(strings.Join(keyParts, "\n")))
	path := filepath.Join(cache, "kubekiln", "debian", fmt.Sprintf("%s-%x", name, sum[:6]))
	testutil.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	lock, err := os.Create(path + ".lock")
	testutil.NoError(t, err)
	defer lock.Close()
	testutil.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	if _, err := os.Stat(path); err == nil {
		return path
	}
	// A killed mmdebstrap may have left mounts in its directory, so each build uses a new one.
	workDir, err := os.MkdirTemp(filepath.Dir(path), "partial-")
	testutil.NoError(t, err)
	build(filepath.Join(workDir, name))
	testutil.NoError(t, os.Rename(filepath.Join(workDir, name), path))
	testutil.NoError(t, os.Remove(workDir))
	return path
}
