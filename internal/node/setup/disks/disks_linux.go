package disks

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

// setup contains the state of one call of Run.
type setup struct {
	root  host.Root
	node  *config.Node
	state diskState
	// previous has the entries with which the node has run before.
	previous    []cluster.Disk
	isTrialBoot bool
}

// Run mounts each disk of node, or adds it to its volume group. During a trial boot, fallback is the node config of the
// previous slot; otherwise it is nil.
func Run(ctx context.Context, root host.Root, node, fallback *config.Node) error {
	state, err := readState(root)
	if err != nil {
		return err
	}
	s := setup{root: root, node: node, state: state, previous: state.listEntries(), isTrialBoot: fallback != nil}
	assignments, err := selectDisks(ctx, root, &s.state, node.Disks)
	if err != nil {
		return err
	}
	if s.isTrialBoot {
		if s.previous = fallback.Disks; !state.Initialized {
			s.previous = removeShadowedMounts(s.previous)
		}
		if err := checkRemovedMounts(ctx, root, &s.state, s.previous, assignments); err != nil {
			return err
		}
	}
	if err := checkEtcdMounts(ctx, &s.state, assignments); err != nil {
		return err
	}
	// A parent directory sorts before its children, and so cannot shadow them.
	slices.SortStableFunc(assignments, func(a, b assignment) int { return strings.Compare(a.Mount, b.Mount) })
	for _, a := range assignments {
		if a.VolumeGroup == "" {
			err = s.mountDisk(ctx, a)
		} else if err = formatDisk(ctx, root, a.device, typeLVM, "pvcreate", "--yes"); err == nil {
			err = joinVolumeGroup(ctx, a.device.Path, a.VolumeGroup)
		}
		if err != nil {
			return fmt.Errorf("set up disks[%d], %s: %w", a.index, a.device.Path, err)
		}
	}
	s.state.Initialized = true
	return s.state.writeFile(root)
}

func (s *setup) mountDisk(ctx context.Context, a assignment) error {
	firstBoot := !s.isTrialBoot && !s.state.Initialized
	if !firstBoot {
		if err := checkAddedMount(s.root, s.previous, a); err != nil {
			return err
		}
	}
	if err := formatDisk(ctx, s.root, a.device, typeExt4, "mkfs.ext4", "-q", "-F"); err != nil {
		return err
	}
	uuid, err := probeTag(ctx, a.device, "UUID")
	if err != nil {
		return err
	}
	isNew := !hasMountPoint(s.previous, a.Mount)
	if firstBoot && isNew {
		if err := s.copyInitialFiles(ctx, a, uuid); err != nil {
			return err
		}
	}
	// If the trial fails, the other slot must be able to boot without a mount that the trial added.
	s.state.setRecord(mountRecord{Entry: a.Disk, UUID: uuid, StoresEtcdData: s.storesEtcdData(a.Mount) && (!s.isTrialBoot || !isNew)})
	if s.state.CopyTargetUUID == uuid {
		s.state.CopyTargetUUID = ""
	}
	if err := s.state.writeFile(s.root); err != nil {
		return err
	}
	return mountDevice(ctx, a.device.Path, s.root.Path(a.Mount))
}

func (s *setup) storesEtcdData(mountPoint string) bool {
	etcd := s.node.Etcd
	return etcd != nil && (containsPath(mountPoint, etcd.DataDir) || containsPath(path.Join(etcd.DataDir, "member"), mountPoint))
}

// copyInitialFiles copies what the OS has at the mount point to a disk without files. A disk that has
// files originates from an earlier installation, and is not modified. The source is not deleted.
func (s *setup) copyInitialFiles(ctx context.Context, a assignment, uuid string) error {
	source := s.root.Path(a.Mount)
	if file, err := findFile(source, a.Mount, nil); err != nil || file == "" || isMounted(a.device.Path, source) {
		return err
	}
	return withFilesystem(ctx, s.root, a, func(target string) error {
		if file, err := findFile(target, a.Mount, nil); err != nil || file != "" && s.state.CopyTargetUUID != uuid {
			return err
		}
		console.Printf(console.DiskCopying, "copying %s to %s", a.Mount, a.device.Path)
		s.state.CopyTargetUUID = uuid
		if err := s.state.writeFile(s.root); err != nil {
			return err
		}
		if _, err := runCommand(ctx, "cp", "--archive", "--remove-destination", "--no-target-directory", source+"/.", target); err != nil {
			return err
		}
		_, err := runCommand(ctx, "sync", "--file-system", target)
		return err
	})
}
