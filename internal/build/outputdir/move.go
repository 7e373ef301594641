package outputdir

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// moveFiles applies a report file by file. It never replaces a directory, which a bind mount or a
// shell would keep referring to.
func (t *Tree) moveFiles(report Report) error {
	for _, name := range report.Removed {
		if err := os.Remove(t.destinationPath(name)); err != nil {
			return err
		}
	}
	renamedDir := ""
	for _, name := range report.Written {
		// Written is sorted, so the files of a renamed directory are adjacent.
		if renamedDir != "" && strings.HasPrefix(name, renamedDir+"/") {
			continue
		}
		// A new directory is renamed with all its files.
		source := name
		for path.Dir(source) != "." && !pathExists(t.destinationPath(path.Dir(source))) {
			source = path.Dir(source)
			renamedDir = source
		}
		if err := os.Rename(t.stagingPath(source), t.destinationPath(source)); err != nil {
			return err
		}
	}
	t.removeEmptyDirectories(report.Removed)
	return nil
}

// removeEmptyDirectories keeps those that contained only images, such as pxe and matchbox, until their
// machine is removed: a boot server may have mounted them, and a later command repopulates them.
func (t *Tree) removeEmptyDirectories(removed []string) {
	for dir, directory := range t.committed.Directories {
		for name, stamp := range directory.Files {
			file := path.Join(dir, name)
			if _, found := slices.BinarySearch(removed, file); !found || !strings.HasPrefix(stamp, hashStampPrefix) {
				continue
			}
			if t.directories[dir] == nil {
				removeEmptyTree(t.destinationPath(dir))
				break
			}
			for parent := path.Dir(file); parent != "."; parent = path.Dir(parent) {
				removeIfEmpty(t.destinationPath(parent))
			}
		}
	}
}

// removeEmptyTree removes the directories under root, and root itself, that contain no file.
func removeEmptyTree(root string) {
	var dirs []string
	_ = filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error { // An unreadable directory stays.
		if err == nil && entry.IsDir() {
			dirs = append(dirs, dir)
		}
		return nil
	})
	for _, dir := range slices.Backward(dirs) {
		removeIfEmpty(dir)
	}
}

func removeIfEmpty(dir string) {
	if info, err := os.Lstat(dir); err == nil && info.IsDir() {
		os.Remove(dir) // fails unless dir is empty
	}
}
