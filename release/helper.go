package release

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/machine"
)

const helperBinary = "kubekiln-node"

// publishedAt is set by the linker in a release build: the URL of the directory that contains that
// release's kubekiln-node-linux-amd64 and kubekiln-node-linux-arm64.
var publishedAt string

// getExecutablePath is replaced by tests.
var getExecutablePath = os.Executable

// getHelperPath returns kubekiln-node's path in a mirror, on a seed ISO and under the output's artifacts directory.
func getHelperPath(arch string) string {
	if arch == "amd64" {
		return helperBinary
	}
	return arch + "/" + helperBinary
}

// ResolveHelper finds a kubekiln-node that the machine can run, in the artifacts directory or next to this
// executable. The download's URL is empty when only a seed ISO can deliver it to a stock OS.
func (r *Set) ResolveHelper(arch string) (file string, d machine.Download, err error) {
	s, err := r.helpers.getOrCompute(arch, func() (downloadSource, error) {
		file, released, err := r.findHelper(arch)
		if err != nil {
			return downloadSource{}, err
		}
		d := machine.Download{Name: getHelperPath(arch), Binaries: []machine.Binary{{Path: config.NodeBinary}}}
		if released {
			d.URL = publishedAt + "/" + helperBinary + "-linux-" + arch
		}
		d.SHA256, err = r.getCachedHash(file)
		r.recorder.addDownload(machine.Download{Name: d.Name, SHA256: d.SHA256})
		return downloadSource{download: r.applyMirror(d), file: file}, err
	})
	return s.file, s.download, err
}

// findHelper also reports whether the helper is part of a published release.
func (r *Set) findHelper(arch string) (file string, released bool, err error) {
	self, err := getExecutablePath()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", false, fmt.Errorf("find %s: %w", helperBinary, err)
	}
	installDir, crossBuildDir := filepath.Dir(self), "linux_"+arch

	var directories []string
	if r.directory != "" {
		directories = []string{filepath.Join(r.directory, arch), r.directory}
	}
	artifactDirCount := len(directories)
	directories = append(directories, filepath.Join(installDir, crossBuildDir), installDir)

	var firstErr error
	for i, directory := range directories {
		if file := filepath.Join(directory, helperBinary); isFile(file) {
			err := checkPortability(file, arch)
			if err == nil {
				return file, i >= artifactDirCount && publishedAt != "", nil
			}
			firstErr = cmp.Or(firstErr, err)
		}
	}
	firstErr = cmp.Or(firstErr, fmt.Errorf("%s is in none of %s", helperBinary, strings.Join(directories, ", ")))
	return "", false, fmt.Errorf("%w\nBuild one that nodes can run, in kubekiln's source directory:\n"+
		"  CGO_ENABLED=0 GOOS=linux GOARCH=%s go build -o %q ./cmd/%s",
		firstErr, arch, filepath.Join(installDir, crossBuildDir, helperBinary), helperBinary)
}
