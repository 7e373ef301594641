package outputdir

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// Report describes the result of Commit. Its paths are relative to the tree, with slashes, and sorted.
type Report struct {
	Written []string
	// Removed lists the stale files that were deleted.
	Removed []string
	// Retained lists the stale files that were not deleted because they were modified, such as a disk that a VM has written to.
	Retained []string
	// Edited lists the files that are up to date except for modifications, which WriteEditable preserved.
	Edited []string
}

// Commit renames the staged files to their destinations and removes stale files.
func (t *Tree) Commit() (Report, error) {
	next, report, err := t.planCommit()
	if err != nil {
		return Report{}, err
	}
	if err := t.updateGitignore(next); err != nil {
		return Report{}, err
	}
	if len(report.Written)+len(report.Removed) == 0 && reflect.DeepEqual(next, t.committed) {
		return report, nil
	}
	if err := t.applyCommit(next, report); err != nil {
		return Report{}, fmt.Errorf("write to %s: %w", t.dir, err)
	}
	t.committed, t.directories = next, map[string]*Directory{}
	return report, nil
}

func (t *Tree) planCommit() (record, Report, error) {
	next := record{Version: recordVersion, Cluster: t.cluster, Directories: map[string]directoryRecord{}}
	var report Report
	for dir, d := range t.directories {
		if err := d.checkUnchangedSinceStaging(); err != nil {
			return record{}, Report{}, err
		}
		next.Directories[dir] = directoryRecord{d.source, d.stamps}
		for name := range d.changed {
			report.Written = append(report.Written, d.relativePath(name))
		}
		for _, name := range d.edited {
			report.Edited = append(report.Edited, d.relativePath(name))
		}
	}
	for dir, old := range t.committed.Directories {
		updated, isRequested := next.Directories[dir]
		if !isRequested && (t.pruneSource == "" || t.pruneSource == old.Source) {
			next.Directories[dir] = old
			continue
		}
		if !isRequested {
			updated = directoryRecord{old.Source, map[string]string{}}
		}
		for name, stamp := range old.Files {
			file := path.Join(dir, name)
			if updated.Files[name] != "" || !pathExists(t.destinationPath(file)) {
				continue
			}
			switch {
			case isRequested && updated.Source == old.Source && stamp != staleStamp && (updated.Source != "" || t.pruneSource == ""):
				updated.Files[name] = stamp
			case matchesStamp(t.destinationPath(file), stamp):
				report.Removed = append(report.Removed, file)
			default:
				updated.Files[name] = staleStamp
				report.Retained = append(report.Retained, file)
			}
		}
		if len(updated.Files) > 0 {
			next.Directories[dir] = updated
		}
	}
	slices.Sort(report.Written)
	slices.Sort(report.Removed)
	slices.Sort(report.Retained)
	slices.Sort(report.Edited)
	return next, report, nil
}

// staleStamp matches no file, so a retained stale file is reported until it is moved or deleted.
const staleStamp = "stale"

func pathExists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}

func (t *Tree) applyCommit(next record, report Report) error {
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := os.WriteFile(t.statePath(pendingName), data, 0o600); err != nil {
		return err
	}
	content := []string{t.statePath(pendingName)}
	for _, name := range report.Written {
		content = append(content, t.stagingPath(name))
	}
	if err := syncAll(content); err != nil {
		return err
	}

	if err := t.moveFiles(report); err != nil {
		return err
	}
	if err := os.Rename(t.statePath(pendingName), t.statePath(recordName)); err != nil {
		return err
	}
	return syncAll(append(t.listParentDirectories(slices.Concat(report.Written, report.Removed)), t.dir, t.statePath("")))
}

// listParentDirectories lists the existing ancestor directories of the paths in changed.
func (t *Tree) listParentDirectories(changed []string) []string {
	dirs := map[string]bool{}
	for _, name := range changed {
		for ; strings.Contains(name, "/"); name = path.Dir(name) {
			dirs[filepath.Dir(t.destinationPath(name))] = true
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(dirs)), func(dir string) bool { return !pathExists(dir) })
}
