package project

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/lockfile"
	"github.com/kubekiln/kubekiln/internal/build/secretsfile"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/release"
)

// Validate detects errors that occur only at build time, by building c in memory with temporary secrets. The returned error joins
// one cluster.Problem for each.
func Validate(ctx context.Context, c *cluster.Cluster, now time.Time) error {
	if err := errors.Join(addSourcePositions(c, pki.CheckCAs(c, now)), secretsfile.CheckRecipients(c)); err != nil {
		return err
	}
	clusterCopy := *c
	p := newProjectFromCluster(&clusterCopy, "")
	targets := p.Targets()
	// RSA keys are slow to generate, and matter only where they count against a size limit.
	if !slices.ContainsFunc(targets, func(t Target) bool { return t.Settings.Platform.Spec().HasSizeLimit() }) {
		clusterCopy.PKI.Algorithm = cluster.ECDSAP256
	}
	pins, err := lockfile.ReadPins(c)
	if err != nil {
		return err
	}
	if p.Release, err = release.Resolve(&clusterCopy, pins); err != nil {
		return err
	}
	if p.Secrets, err = pki.NewSecrets(&clusterCopy, now); err != nil {
		return err
	}
	// A missing kubekiln-node is not an error in the cluster file. The build command reports it.
	targets = slices.DeleteFunc(targets, func(t Target) bool {
		_, _, err := p.Release.ResolveHelper(t.Settings.Arch)
		return err != nil
	})
	return CollectTargetProblems(ctx, targets, func(_ int, t Target) error {
		_, err := p.BuildPayload(t)
		return err
	})
}

// CollectTargetProblems calls process for every target, continues after a problem in the cluster file, and deduplicates the problems.
func CollectTargetProblems(ctx context.Context, targets []Target, process func(i int, t Target) error) error {
	problems := make([]error, len(targets))
	err := ForEachTarget(ctx, targets, func(i int, t Target) error {
		err := process(i, t)
		// An unwrapped problem starts with its position and is the same for every target.
		if all, ok := errors.AsType[cluster.Problems](err); ok {
			problems[i], err = all, nil
		} else if one, ok := errors.AsType[cluster.Problem](err); ok {
			problems[i], err = one, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	return errors.Join(slices.DeleteFunc(problems, func(problem error) bool {
		if problem == nil || seen[problem.Error()] {
			return true
		}
		seen[problem.Error()] = true
		return false
	})...)
}
