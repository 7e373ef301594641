package netboot

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/pxe"
	"github.com/kubekiln/kubekiln/internal/build/image"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/units"
)

// SelectTargets returns the nodes that can boot from the network, followed by the role of unlisted machines
// if unlistedRole is set. It reports each node that it skips, with the reason from getSkipReason.
func SelectTargets(
	p *project.Project, unlistedRole string, getSkipReason func(project.Target) string, report *progress.Reporter,
) ([]project.Target, error) {
	if _, ok := p.Cluster.Roles[unlistedRole]; unlistedRole != "" && (!ok || !cluster.IsWorkerRole(unlistedRole)) {
		return nil, fmt.Errorf("%q is not a worker role of the cluster, so unlisted machines cannot use it", unlistedRole)
	}
	var targets []project.Target
	for _, t := range p.Targets() {
		switch reason := getSkipReason(t); {
		case t.Node == nil && t.Role != unlistedRole:
		case t.Node == nil && reason != "":
			return nil, fmt.Errorf("unlisted machines cannot boot as %s: %s", t.Role, reason)
		case t.Node != nil && len(t.Node.MACs) == 0:
			report.Printf("%s is skipped: it has no mac, so its machine counts as unlisted.", t.Node.Name)
		case reason != "":
			report.Printf("%s is skipped: %s.", t.Node.Name, reason)
		default:
			targets = append(targets, t)
		}
	}
	if len(targets) == 0 {
		return nil, errors.New("no machine can boot from the network: set mac on the nodes, or use --unlisted-role")
	}
	return targets, nil
}

// GetUnservableReason returns the reason why a Server cannot boot t, or "" if it can.
func GetUnservableReason(t project.Target) string {
	switch {
	case t.Settings.OS != cluster.OSKiln:
		return "its os is " + string(t.Settings.OS) + ", not " + string(cluster.OSKiln)
	case t.Node != nil && len(t.Node.Addresses) == 0:
		return "it declares no address, which is required to fetch its secrets"
	}
	return ""
}

// Load configures the server to boot targets. The OS image of each architecture is built now, and each target's
// node-specific files at its machine's first request.
func (s *Server) Load(ctx context.Context, p *project.Project, builder *image.Builder, targets []project.Target) error {
	s.Nodes = map[cluster.MAC]*Machine{}
	for _, n := range p.Cluster.Nodes {
		for _, mac := range n.MACs {
			s.Nodes[mac] = nil
		}
	}
	builtArchitectures := map[string]bool{}
	for _, t := range targets {
		m := newMachine(ctx, p, builder, t)
		if !builtArchitectures[m.Arch] {
			builtArchitectures[m.Arch] = true
			if _, err := m.Files(Installer{}); err != nil {
				return err
			}
		}
		if t.Node == nil {
			s.Unlisted = m
			continue
		}
		m.Name, m.MACs, m.Addresses = t.Node.Name, t.Node.MACs, t.Node.IPs()
		for _, mac := range t.Node.MACs {
			s.Nodes[mac] = m
		}
	}
	return nil
}

func newMachine(ctx context.Context, p *project.Project, builder *image.Builder, t project.Target) *Machine {
	getPublicImage := sync.OnceValues(func() (*images.Image, error) {
		img, err := builder.BuildImage(ctx, t)
		if err != nil {
			return nil, err
		}
		if img.Config = nil; t.Node != nil {
			img.Spec.Network, err = ignition.Render(units.BuildNetworkOnlyMachine(p.Cluster, t.Node))
		}
		return img, err
	})
	files := func(i Installer) (map[string]extent.Map, error) {
		shared, err := getPublicImage()
		if err != nil {
			return nil, err
		}
		img := *shared
		img.Spec.ConfigURL, img.Spec.ReportURL, img.Spec.EncryptedConfig = i.ConfigURL, i.ReportURL, true
		img.Spec.Reinstall, img.Spec.InstallID = i.Entry.Status == Reinstall, i.Entry.InstallID
		return pxe.BuildFiles(&img)
	}
	return &Machine{Arch: t.Settings.Arch, Files: files, Config: func() ([]byte, error) { return p.RenderIgnition(t) }}
}
