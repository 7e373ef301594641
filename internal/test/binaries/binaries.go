// Package binaries provides the real binaries that tests run against.
package binaries

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// RepositoryRoot returns the root directory of the repository.
func RepositoryRoot(t testing.TB) string {
	t.Helper()
	return requireResult(t, findRepositoryRoot)
}

// Dir returns the directory of the lab's binaries and image archives for amd64, building any that are missing.
func Dir(t testing.TB) string {
	t.Helper()
	return requireResult(t, buildAMD64Once)
}

// ArchDir is Dir for any architecture.
func ArchDir(t testing.TB, arch string) string {
	t.Helper()
	return requireResult(t, func() (string, error) { return buildLab(arch) })
}

// BuildCommands returns a directory that contains kubekiln and kubekiln-node, built from the checkout.
func BuildCommands(t testing.TB) string {
	t.Helper()
	return requireResult(t, buildCommandsOnce)
}

// Run runs a command and returns its standard output. It fails the test if the command fails.
func Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	return requireResult(t, func() (string, error) { return runCommand(append([]string{name}, args...)) })
}

var findRepositoryRoot = sync.OnceValues(func() (string, error) {
	goMod, err := runCommand([]string{"go", "env", "GOMOD"})
	return filepath.Dir(strings.TrimSpace(goMod)), err
})

var buildAMD64Once = sync.OnceValues(func() (string, error) { return buildLab("amd64") })

var buildCommandsOnce = sync.OnceValues(func() (string, error) {
	dir, err := findRepositoryRoot()
	if err != nil {
		return "", err
	}
	bin := filepath.Join(dir, "bin") + string(filepath.Separator)
	_, err = runCommand([]string{"go", "-C", dir, "build", "-trimpath", "-ldflags=-s -w", "-o", bin, "./cmd/..."}, func(cmd *exec.Cmd) {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	})
	return filepath.Clean(bin), err
})

func buildLab(arch string) (string, error) {
	dir, err := findRepositoryRoot()
	if err != nil {
		return "", err
	}
	out, err := runCommand([]string{filepath.Join(dir, "testdata", "lab", "build.sh"), arch})
	return strings.TrimSpace(out), err
}

// commandTimeout allows for building the lab's binaries or a Debian root filesystem on a slow machine.
const commandTimeout = 12 * time.Hour

// runCommand does not use a test's context, because results are shared between tests and cleanups run commands too.
func runCommand(args []string, options ...func(*exec.Cmd)) (string, error) {
	return command.Run(context.Background(), commandTimeout, args, options...)
}

func requireResult(t testing.TB, get func() (string, error)) string {
	t.Helper()
	s, err := get()
	testutil.NoError(t, err)
	return s
}
