package release

import (
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/machine"
)

// ImageBinaries lists the binaries that kubekiln's image contains.
var ImageBinaries = []string{
	"kubelet", "kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler",
	"etcd", "etcdutl", "containerd", "containerd-shim-runc-v2", "ctr", "runc",
	"ptp", "loopback", "host-local", "portmap",
}

// binaryID is an executable's file name and architecture.
type binaryID struct{ name, arch string }

// downloadSource is the download of one binary, and the path of its local copy, if there is one.
type downloadSource struct {
	download machine.Download
	file     string
}

// Downloads returns the downloads that provide the named binaries. Binaries from one archive share a
// download. A binary in the artifacts directory takes precedence over the upstream release.
func (r *Set) Downloads(arch string, names ...string) ([]machine.Download, error) {
	if err := r.hashLocalBinaries(arch, names); err != nil {
		return nil, err
	}
	var downloads []machine.Download
	for _, name := range names {
		s, err := r.resolveSource(binaryID{name, arch})
		if err != nil {
			return nil, err
		}
		d := s.download
		if i := slices.IndexFunc(downloads, func(o machine.Download) bool { return o.Name == d.Name }); i >= 0 {
			downloads[i].Binaries = append(downloads[i].Binaries, d.Binaries...)
			continue
		}
		d.Binaries = slices.Clone(d.Binaries)
		downloads = append(downloads, d)
	}
	return downloads, nil
}

// hashLocalBinaries concurrently hashes the binaries that have not been resolved yet.
func (r *Set) hashLocalBinaries(arch string, names []string) error {
	var group errgroup.Group
	for _, name := range names {
		id := binaryID{name, arch}
		if _, isCached := r.binaries.results.Load(id); r.directory != "" && !isCached {
			group.Go(func() error {
				_, err := r.resolveSource(id)
				return err
			})
		}
	}
	return group.Wait()
}

func (r *Set) resolveSource(id binaryID) (downloadSource, error) {
	return r.binaries.getOrCompute(id, func() (downloadSource, error) {
		d, err := r.Versions.getUpstreamDownload(id)
		if err != nil {
			return downloadSource{}, err
		}
		if name, file, ok := r.findLocalArtifact(id.arch+"/"+id.name, id.name); ok {
			return r.resolveLocalBinary(id, name, file, d.Binaries[0].Path)
		}
		return r.resolveUpstreamDownload(d)
	})
}

// resolveLocalBinary describes an unpacked binary in the artifacts directory.
func (r *Set) resolveLocalBinary(id binaryID, name, file, target string) (downloadSource, error) {
	if err := checkArchitecture(file, id.arch); err != nil {
		return downloadSource{}, fmt.Errorf("artifacts.directory: %w; put a matching binary at %s/%s in that directory", err, id.arch, id.name)
	}
	sum, err := r.getCachedHash(file)
	d := machine.Download{Name: name, SHA256: sum, Binaries: []machine.Binary{{Path: target}}}
	r.recorder.addDownload(d)
	return downloadSource{download: r.applyMirror(d), file: file}, err
}

// resolveUpstreamDownload sets the hash and the mirror URL of an upstream download.
func (r *Set) resolveUpstreamDownload(d machine.Download) (downloadSource, error) {
	d.SHA256 = r.pins.Downloads[d.URL]
	_, file, local := r.findLocalArtifact(d.Name)
	if local && d.SHA256 == "" {
		var err error
		if d.SHA256, err = r.getCachedHash(file); err != nil {
			return downloadSource{}, err
		}
	}
	r.recorder.addDownload(d)
	if d.SHA256 != "" {
		d.ChecksumURL = ""
	} else if d.ChecksumURL == "" && r.recorder == nil {
		return downloadSource{}, fmt.Errorf("%s has no published checksum: pin it with \"kubekiln lock\"", d.URL)
	}
	return downloadSource{download: r.applyMirror(d), file: file}, nil
}
