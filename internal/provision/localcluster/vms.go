package localcluster

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/internal/build/image"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/provision/qemu"
)

// Hardware describes every VM that CreateVMs creates. A zero field of Size is computed from the host's size.
type Hardware struct {
	Accel qemu.Accel
	Size
}

// CreateVMs creates a VM for each named node, with the node's image on its disk. It does not start them.
func (lc *Cluster) CreateVMs(ctx context.Context, p *project.Project, builder *image.Builder, h Hardware, report *progress.Reporter) error {
	accels, host := map[string]qemu.Accel{}, getHostSize()
	for _, t := range p.Targets()[:len(p.Cluster.Nodes)] {
		arch := t.Settings.Arch
		if err := qemu.CheckInstalled(arch); err != nil {
			return err
		}
		img, err := builder.BuildImage(ctx, t)
		if err != nil {
			return err
		}
		if accels[arch] == "" {
			if accels[arch], err = resolveAccelerator(ctx, h.Accel, img.System, report); err != nil {
				return err
			}
		}
		report.StartStep("Writing the disk of %s", t.Node.Name)
		m, err := lc.AddMachine(t.Node)
		if err != nil {
			return err
		}
		share := computeMachineSize(host, p.Cluster.Nodes, t.Node.Role)
		m.Accel, m.CPUs, m.Memory = accels[arch], cmp.Or(h.CPUs, share.CPUs), cmp.Or(h.Memory, share.Memory)
		if err := m.addSystemDisk(ctx, img); err != nil {
			return fmt.Errorf("write the disk of %s: %w", m.Name, err)
		}
		for _, dataDisk := range t.Settings.Disks {
			size := dataDisk.Match.Size
			disk, err := m.CreateBlankDisk(extent.RoundUp(cmp.Or(size.Min, size.Max/2, DiskSize), 512))
			if err != nil {
				return err
			}
			disk.Serial = dataDisk.Match.Serial
			m.Disks = append(m.Disks, disk)
		}
	}
	return nil
}

func resolveAccelerator(ctx context.Context, accel qemu.Accel, system *images.System, report *progress.Reporter) (qemu.Accel, error) {
	if accel != qemu.Auto {
		return accel, nil
	}
	report.StartStep("Testing hardware acceleration")
	kernel, err := system.Kernel().ReadAll()
	if err != nil {
		return "", fmt.Errorf("read the kernel: %w", err)
	}
	accel, err = qemu.ProbeAccel(ctx, system.Manifest.Arch, kernel)
	if report.FinishStep(); err == nil && accel == qemu.TCG {
		report.Printf("No hardware accelerator works for %s on this host, so the machines are emulated, which is slower.", system.Manifest.Arch)
	}
	return accel, err
}

func (m *Machine) addSystemDisk(ctx context.Context, img *images.Image) error {
	content, err := img.BuildDisk()
	if err != nil {
		return err
	}
	content.Size = max(content.Size, DiskSize)
	disk := qemu.Disk{Path: filepath.Join(m.Dir, "system.raw")}
	m.Disks = append(m.Disks, disk)
	return content.WriteFile(ctx, disk.Path, 0o600)
}
