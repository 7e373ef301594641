package disks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/node/host"
)

// ErrHidesData is wrapped by the error for a rejected change of disks. The files are not migrated instead, because the node
// may roll back to its other slot, which would then start with stale or missing data.
var ErrHidesData = errors.New("the change of disks would hide data")

// CheckChange returns an error if a node that runs with the previous entries must not boot with the next.
func CheckChange(ctx context.Context, root host.Root, previous, next []cluster.Disk) error {
	state, err := readState(root)
	if err != nil {
		return err
	}
	assignments, err := selectDisks(ctx, root, &state, next)
	if err != nil {
		return err
	}
	if err := checkRemovedMounts(ctx, root, &state, previous, assignments); err != nil {
		return err
	}
	for _, a := range assignments {
		if err := checkAddedMount(root, previous, a); err != nil {
			return err
		}
	}
	return checkEtcdMounts(ctx, &state, assignments)
}

// checkRemovedMounts rejects a change that unmounts a filesystem that contains files, or moves its mount point.
func checkRemovedMounts(ctx context.Context, root host.Root, state *diskState, previous []cluster.Disk, next []assignment) error {
	changed := slices.DeleteFunc(slices.Clone(previous), func(entry cluster.Disk) bool {
		return entry.Mount == "" || slices.ContainsFunc(next, func(a assignment) bool { return a.Disk == entry })
	})
	for _, entry := range changed {
		selected, err := selectDisks(ctx, root, state, []cluster.Disk{entry})
		if err != nil {
			return fmt.Errorf("find the disk that the previous config mounts at %s: %w", entry.Mount, err)
		}
		old := selected[0]
		if slices.ContainsFunc(next, func(a assignment) bool { return a.Mount == old.Mount && a.device == old.device }) {
			continue
		}
		err = withFilesystem(ctx, root, old, func(dir string) error {
			file, err := findFile(dir, old.Mount, previous)
			if file != "" {
				return fmt.Errorf("%w: %s contains %s, and would no longer be mounted at %s; "+
					"revert that edit, empty the disk, or reinstall the machine",
					ErrHidesData, old.device.Path, file, old.Mount)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkAddedMount rejects a mount point that is not in previous and already contains files.
func checkAddedMount(root host.Root, previous []cluster.Disk, a assignment) error {
	dir := root.Path(a.Mount)
	if a.Mount == "" || hasMountPoint(previous, a.Mount) || isMounted(a.device.Path, dir) {
		return nil
	}
	file, err := findFile(dir, a.Mount, previous)
	if file != "" {
		return fmt.Errorf("%w: a disk mounted at %s would shadow %s; "+
			"revert that edit, choose a directory without files, or reinstall the machine",
			ErrHidesData, a.Mount, file)
	}
	return err
}

// checkEtcdMounts requires every filesystem that has stored etcd's data to keep its mount point.
func checkEtcdMounts(ctx context.Context, state *diskState, assignments []assignment) error {
	for _, record := range state.Mounts {
		if !record.StoresEtcdData {
			continue
		}
		if index := slices.IndexFunc(assignments, func(a assignment) bool { return a.Mount == record.Entry.Mount }); index >= 0 {
			uuid, err := probeTag(ctx, assignments[index].device, "UUID")
			if err != nil {
				return err
			}
			if uuid == record.UUID {
				continue
			}
		}
		return fmt.Errorf("etcd's data is on the filesystem with UUID %s, which disks does not mount at %s; "+
			"attach that disk or, if it is lost, reinstall the machine or delete %s", record.UUID, record.Entry.Mount, stateFile)
	}
	return nil
}

// removeShadowedMounts removes each entry that a later one shadows when they are mounted in list order, as kubekiln-node
// versions without a stateFile do.
func removeShadowedMounts(entries []cluster.Disk) (visible []cluster.Disk) {
	for index, entry := range entries {
		if !slices.ContainsFunc(entries[index+1:], func(later cluster.Disk) bool { return containsPath(later.Mount, entry.Mount) }) {
			visible = append(visible, entry)
		}
	}
	return visible
}
