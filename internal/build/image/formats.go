package image

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/pxe"
	"github.com/kubekiln/kubekiln/images/qcow2"
	"github.com/kubekiln/kubekiln/images/seed"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/version"
)

// Format is an image format.
type Format string

// The formats.
const (
	Raw   Format = "raw"
	QCOW2 Format = "qcow2"
	ISO   Format = "iso"
	PXE   Format = "pxe"
	Seed  Format = "seed"
)

// Formats lists every format.
var Formats = []Format{Raw, QCOW2, ISO, PXE, Seed}

// File is one file in a target's directory.
type File struct {
	Name    string
	Content extent.Map
	Mode    fs.FileMode
}

// The modes of files with and without secrets.
const (
	privateMode fs.FileMode = 0o600
	publicMode  fs.FileMode = 0o644
)

// BuildFiles returns the output files of t in format.
func (b *Builder) BuildFiles(ctx context.Context, t project.Target, format Format) ([]File, error) {
	stem, mode := "disk", privateMode
	if b.options.Generic {
		if stem, mode = "generic", publicMode; format != Raw && format != QCOW2 {
			return nil, fmt.Errorf("the format of a generic image must be %s or %s, not %s", Raw, QCOW2, format)
		}
	}
	if format == Seed {
		iso, err := b.BuildSeed(t)
		return []File{{"seed.iso", iso, privateMode}}, err
	}
	img, err := b.BuildImage(ctx, t)
	if err != nil {
		return nil, err
	}
	switch format {
	case Raw:
		disk, err := img.BuildDisk()
		return []File{{stem + ".raw", disk, mode}}, err
	case QCOW2:
		disk, err := img.BuildDisk()
		return []File{{stem + ".qcow2", qcow2.Encode(disk), mode}}, err
	case ISO:
		iso, err := img.BuildISO()
		return []File{{"boot.iso", iso, privateMode}}, err
	case PXE:
		files, err := pxe.BuildFiles(img)
		return ListDirectoryFiles("pxe", files, func(name string) bool { return name == pxe.Node }), err
	}
	return nil, fmt.Errorf("unknown image format %q", format)
}

// ListDirectoryFiles returns contents as files in dir, sorted by name. Files for which isSecret is true are readable only by their owner.
func ListDirectoryFiles(dir string, contents map[string]extent.Map, isSecret func(name string) bool) []File {
	var files []File
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		f := File{path.Join(dir, name), contents[name], publicMode}
		if isSecret(name) {
			f.Mode = privateMode
		}
		files = append(files, f)
	}
	return files
}

// BuildSBOM returns the software bill of materials of a target's images.
func (b *Builder) BuildSBOM(ctx context.Context, t project.Target) (File, error) {
	system, err := b.LoadSystem(ctx, t.Settings.Arch)
	if err != nil {
		return File{}, err
	}
	_, helper, err := b.project.Release.ResolveHelper(t.Settings.Arch)
	if err != nil {
		return File{}, err
	}
	data, err := images.RenderSBOM(system.Manifest,
		slot.Component{Kind: slot.KindBinary, Name: "kubekiln-node", Version: version.String(), SHA256: helper.SHA256})
	return File{"sbom.cdx.json", extent.FromBytes(data), publicMode}, err
}

// BuildSeed returns a target's seed ISO, which contains kubekiln-node and every other download without a URL.
func (b *Builder) BuildSeed(t project.Target) (extent.Map, error) {
	m, err := b.project.GenerateMachine(t)
	if err != nil {
		return extent.Map{}, err
	}
	artifacts := map[string]extent.Map{}
	for i, d := range m.Downloads {
		if path, ok := b.project.Release.FindLocalFile(d); ok && (i == 0 || d.URL == "") {
			b.mu.Lock()
			artifacts[d.Name], err = b.openFile(path)
			b.mu.Unlock()
			if err != nil {
				return extent.Map{}, err
			}
		}
	}
	data, err := b.project.RenderCloudInit(t)
	if err != nil {
		return extent.Map{}, err
	}
	return seed.BuildISO(data, artifacts)
}

// openFile returns the content of a file that stays open until Close. The caller must hold the mutex.
func (b *Builder) openFile(path string) (extent.Map, error) {
	if content, ok := b.files[path]; ok {
		return content, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return extent.Map{}, err
	}
	b.closers = append(b.closers, f)
	b.files[path], err = extent.FromFile(f)
	return b.files[path], err
}
