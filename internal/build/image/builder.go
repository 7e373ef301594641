// Package image builds the image of each target of a project, from the cached base or from a user-provided one, and
// writes the images to the output directory.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/build/baseos"
	"github.com/kubekiln/kubekiln/internal/build/cache"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
)

// Options are a Builder's settings.
type Options struct {
	// Base is a base file to use instead of the cache's.
	Base string
	// Generic omits the config. Such an image contains no secret, and reads its platform's user data.
	Generic  bool
	Progress *progress.Reporter
}

// Builder builds the images of one project. It is safe for concurrent use. Its images can be read until Close.
type Builder struct {
	project *project.Project
	options Options

	mu      sync.Mutex
	systems map[string]*images.System
	files   map[string]extent.Map
	closers []io.Closer
}

// New returns a Builder for a project.
func New(p *project.Project, o Options) *Builder {
	return &Builder{project: p, options: o, systems: map[string]*images.System{}, files: map[string]extent.Map{}}
}

// Close closes the files that the images read from.
func (b *Builder) Close() error {
	var errs []error
	for _, f := range b.closers {
		errs = append(errs, f.Close())
	}
	return errors.Join(errs...)
}

// BuildImage returns the image of t. The first call for each architecture builds the base if it is not cached.
func (b *Builder) BuildImage(ctx context.Context, t project.Target) (*images.Image, error) {
	if t.Settings.OS != cluster.OSKiln {
		return nil, fmt.Errorf("%s has os %s, and only os %s boots from kubekiln's image: use its user data or a seed ISO",
			t.Dir(), t.Settings.OS, cluster.OSKiln)
	}
	img := &images.Image{Spec: slot.Spec{Platform: t.Settings.Platform}}
	var err error
	if !b.options.Generic {
		img.Spec = buildSpec(b.project.Cluster, t)
		img.Spec.ClusterID, img.Spec.CAFingerprint = b.project.Secrets.ClusterID(), b.project.Secrets.Fingerprint()
		if img.Config, err = b.project.RenderIgnition(t); err != nil {
			return nil, err
		}
	}
	if img.System, err = b.LoadSystem(ctx, t.Settings.Arch); err != nil {
		return nil, err
	}
	return img, nil
}

func buildSpec(c *cluster.Cluster, t project.Target) slot.Spec {
	newPlacement := func(n *cluster.Node) slot.Placement {
		return slot.Placement{Name: n.Name, MACs: n.MACs, Install: n.Install, Ephemeral: n.Ephemeral, DataDisks: listMatches(n.Disks)}
	}
	s := slot.Spec{Cluster: c.Name, Role: t.Role, Platform: t.Settings.Platform}
	if t.Node != nil {
		s.Placement = newPlacement(t.Node)
		return s
	}
	s.Placement = slot.Placement{Install: t.Settings.Install, Ephemeral: t.Settings.Ephemeral, DataDisks: listMatches(t.Settings.Disks)}
	if t.Role == cluster.RoleControlPlane || t.Role == cluster.RoleEtcd {
		for i := range c.Nodes {
			if c.Nodes[i].Role == t.Role {
				s.Members = append(s.Members, newPlacement(&c.Nodes[i]))
			}
		}
	}
	return s
}

func listMatches(disks []cluster.Disk) []cluster.DiskMatch {
	var matches []cluster.DiskMatch
	for _, disk := range disks {
		matches = append(matches, disk.Match)
	}
	return matches
}

// LoadSystem returns the system that all images for arch share.
func (b *Builder) LoadSystem(ctx context.Context, arch string) (*images.System, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if system, ok := b.systems[arch]; ok {
		return system, nil
	}
	// Load the helper first: its errors occur immediately, and building a base can take minutes.
	helper, err := b.loadHelper(ctx, arch)
	if err != nil {
		return nil, err
	}
	baseFile, err := b.loadBase(ctx, arch)
	if err != nil {
		return nil, err
	}
	b.systems[arch] = images.NewSystem(baseFile, helper, b.project.Cluster.Base.KernelArgs)
	return b.systems[arch], nil
}

func (b *Builder) loadHelper(ctx context.Context, arch string) (extent.Map, error) {
	binaryPath, d, err := b.project.Release.ResolveHelper(arch)
	if err != nil {
		return extent.Map{}, err
	}
	entry, err := cache.GetEntry("helper", d.SHA256)
	if err != nil {
		return extent.Map{}, err
	}
	err = entry.Ensure(ctx, func(dir string) error {
		return images.PackHelper(cache.Entry{Dir: dir}.Path(slot.FileHelper), binaryPath)
	})
	if err != nil {
		return extent.Map{}, fmt.Errorf("pack kubekiln-node: %w", err)
	}
	return b.openFile(entry.Path(slot.FileHelper))
}

func (b *Builder) loadBase(ctx context.Context, arch string) (*images.Base, error) {
	path := b.options.Base
	baseOptions := baseos.Options{Cluster: b.project.Cluster, Release: b.project.Release, Arch: arch, Progress: b.options.Progress}
	if path == "" {
		var err error
		path, err = baseos.EnsureCached(ctx, baseOptions)
		if err != nil {
			return nil, err
		}
	}
	baseFile, err := images.OpenBase(path)
	if err != nil {
		return nil, err
	}
	b.closers = append(b.closers, baseFile)
	if b.options.Base == "" {
		return baseFile, nil
	}
	if err = baseos.CheckCompatibility(baseFile.Manifest, baseOptions); err == nil {
		err = baseFile.Archive.Verify(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return baseFile, nil
}
