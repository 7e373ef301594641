package release

import (
	"os"
	"path"
	"path/filepath"

	"github.com/kubekiln/kubekiln/machine"
)

// FindLocalFile returns the path of the local copy of d, if there is one.
func (r *Set) FindLocalFile(d machine.Download) (file string, ok bool) {
	for _, arch := range []string{"amd64", "arm64"} {
		if d.Name == getHelperPath(arch) {
			file, _, err := r.ResolveHelper(arch)
			return file, err == nil
		}
	}
	_, file, ok = r.findLocalArtifact(d.Name)
	return file, ok
}

// FindLocalImage returns the OCI archive of a component's image in the artifacts directory, if there is one.
func (r *Set) FindLocalImage(arch, name string) (file string, ok bool) {
	_, file, ok = r.findLocalArtifact(path.Join(arch, name+".tar"), name+".tar")
	return file, ok
}

// findLocalArtifact returns the first of the names that is a file in the artifacts directory, and its path.
func (r *Set) findLocalArtifact(names ...string) (name, file string, ok bool) {
	if r.directory == "" {
		return "", "", false
	}
	for _, name := range names {
		if file := filepath.Join(r.directory, filepath.FromSlash(name)); isFile(file) {
			return name, file, true
		}
	}
	return "", "", false
}

func isFile(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode().IsRegular()
}

func (r *Set) getCachedHash(file string) (string, error) {
	return r.hashes.getOrCompute(file, func() (string, error) { return r.Hash(file) })
}
