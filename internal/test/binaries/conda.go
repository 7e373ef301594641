package binaries

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// EnsureCondaExecutable returns the path of an executable that Debian does not package. It searches PATH first, and otherwise uses the
// conda-forge package pkg, which micromamba installs in the user's cache.
func EnsureCondaExecutable(t testing.TB, executable, pkg, version string) string {
	t.Helper()
	if path, err := exec.LookPath(executable); err == nil {
		return path
	}
	prefix := filepath.Join(requireResult(t, os.UserCacheDir), "kubekiln", "tools", pkg+"-"+version)
	path := filepath.Join(prefix, "bin", executable)
	if _, err := os.Stat(path); err != nil {
		if _, err := exec.LookPath("micromamba"); err != nil {
			t.Fatalf("this test needs %s on the PATH, or micromamba to install it", executable)
		}
		Run(t, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", pkg+"="+version)
	}
	return path
}
