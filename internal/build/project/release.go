package project

import (
	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/cache"
	"github.com/kubekiln/kubekiln/internal/build/lockfile"
	"github.com/kubekiln/kubekiln/release"
)

// ResolveRelease returns the software of c as its lock file pins it. It needs no secrets.
func ResolveRelease(c *cluster.Cluster) (*release.Set, error) {
	pins, err := lockfile.ReadPins(c)
	if err != nil {
		return nil, err
	}
	return resolveRelease(c, pins, true)
}

// resolveRelease stores the hashes of local artifacts in the user's cache directory if mayWriteCache is set.
func resolveRelease(c *cluster.Cluster, pins release.Pins, mayWriteCache bool) (*release.Set, error) {
	set, err := release.Resolve(c, pins)
	if err == nil && mayWriteCache {
		set.Hash = cache.HashFile
	}
	return set, err
}
