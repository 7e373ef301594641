package release

import (
	"slices"
	"sync"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/machine"
)

// Artifacts lists the downloads and images that a cluster requires.
type Artifacts struct {
	// Downloads have their upstream URL, which is empty for a file that exists only on this machine.
	Downloads []machine.Download
	Images    []Image

	mu sync.Mutex
}

// Image is a container image that a cluster runs.
type Image struct {
	// Component is empty for an image that kubekiln does not choose.
	Component string
	// Reference is the name that nodes pull, without the lock file's digest.
	Reference string
	// Origin is the upstream reference for an image that images.repository renames.
	Origin string
}

// ResolveWithRecorder is like Resolve, but the Set records every requested artifact. Generating each machine's config with it
// lists the cluster's artifacts through the same code that uses them. It requires no pins.
func ResolveWithRecorder(c *cluster.Cluster, pins Pins) (*Set, *Artifacts, error) {
	r, err := Resolve(c, pins)
	if err != nil {
		return nil, nil, err
	}
	r.recorder = &Artifacts{}
	return r, r.recorder, nil
}

func (a *Artifacts) addDownload(d machine.Download) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.ContainsFunc(a.Downloads, func(recorded machine.Download) bool { return recorded.Name == d.Name }) {
		a.Downloads = append(a.Downloads, d)
	}
}

func (a *Artifacts) addImage(image Image) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.Images, image) {
		a.Images = append(a.Images, image)
	}
}
