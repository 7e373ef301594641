// Package release resolves the component versions of a cluster, and the source and expected hash
// of each binary and image. It reads local files and never uses the network.
package release

import (
	"fmt"
	"os"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/filehash"
	"github.com/kubekiln/kubekiln/machine"
)

// Pins is the part of the lock file that pins downloads and images.
type Pins struct {
	// Downloads maps the GetPinKey of an upstream URL to the file's SHA-256 in hex.
	Downloads map[string]string `json:"downloads,omitempty" yaml:"downloads,omitempty"`
	// Images maps an image reference to its digest.
	Images map[string]string `json:"images,omitempty" yaml:"images,omitempty"`
}

// Set is the software of one cluster. It is safe for concurrent use, and reads each local file once.
type Set struct {
	// Versions are the component versions for the cluster's Kubernetes release.
	Versions Versions
	// Hash returns a local file's SHA-256. It is filehash.SHA256, unless it is replaced before the set is used.
	Hash func(file string) (string, error)

	cluster   *cluster.Cluster
	pins      Pins
	directory string
	mirror    string
	images    map[string]string
	// recorder is set only by ResolveWithRecorder.
	recorder *Artifacts

	hashes   onceCache[string, string]
	binaries onceCache[binaryID, downloadSource]
	helpers  onceCache[string, downloadSource]
}

// Resolve selects the software of a cluster.
func Resolve(c *cluster.Cluster, pins Pins) (*Set, error) {
	versions, err := getVersions(c.Kubernetes)
	if err != nil {
		return nil, err
	}
	r := &Set{
		Versions:  versions,
		Hash:      filehash.SHA256,
		cluster:   c,
		pins:      pins,
		directory: c.Artifacts.Directory,
		mirror:    c.Artifacts.Mirror,
	}
	if r.directory != "" {
		r.directory = c.ResolvePath(r.directory)
		if _, err := os.Stat(r.directory); err != nil {
			return nil, fmt.Errorf("artifacts.directory: %w", err)
		}
	}
	r.images = r.resolveImages()
	return r, nil
}

// applyMirror rewrites the URL of d to the mirror, if one is configured.
func (r *Set) applyMirror(d machine.Download) machine.Download {
	if r.mirror != "" {
		base, query, hasQuery := strings.Cut(r.mirror, "?")
		d.URL, d.Origin = strings.TrimRight(base, "/")+"/"+d.Name, d.URL
		if hasQuery {
			d.URL += "?" + query
		}
	}
	return d
}
