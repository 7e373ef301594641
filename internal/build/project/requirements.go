package project

import (
	"context"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/release"
)

// CollectRequirements collects the downloads and images that c requires, by generating its machines with temporary secrets. It also returns
// the architectures of the targets that run kubekiln's OS image.
func CollectRequirements(
	ctx context.Context, c *cluster.Cluster, pins release.Pins,
) (r *release.Set, artifacts *release.Artifacts, kilnArchs []string, err error) {
	clusterCopy := *c
	clusterCopy.PKI.Algorithm = cluster.ECDSAP256
	p := newProjectFromCluster(&clusterCopy, "")
	if p.Release, artifacts, err = release.ResolveWithRecorder(&clusterCopy, pins); err != nil {
		return nil, nil, nil, err
	}
	if p.Secrets, err = pki.NewSecrets(&clusterCopy, time.Now()); err != nil {
		return nil, nil, nil, addSourcePositions(c, err)
	}
	targets := p.Targets()
	for _, t := range targets {
		if t.Settings.OS == cluster.OSKiln && !slices.Contains(kilnArchs, t.Settings.Arch) {
			kilnArchs = append(kilnArchs, t.Settings.Arch)
		}
	}
	for _, entry := range c.Images.Preload {
		if !cluster.IsArchive(entry) {
			artifacts.Images = append(artifacts.Images, release.Image{Reference: entry})
		}
	}
	err = ForEachTarget(ctx, targets, func(_ int, t Target) error {
		binaries := []string{"kubectl"}
		if t.Settings.OS == cluster.OSKiln {
			binaries = append(binaries, release.ImageBinaries...)
		}
		if _, err := p.Release.Downloads(t.Settings.Arch, binaries...); err != nil {
			return err
		}
		_, err := p.generateMachine(t, false)
		return err
	})
	return p.Release, artifacts, kilnArchs, err
}
