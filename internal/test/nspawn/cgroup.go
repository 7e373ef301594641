//go:build linux

package nspawn

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const cgroupRoot = "/sys/fs/cgroup"

// createCgroups creates a cgroup with the given name in every hierarchy, and returns their directories.
func createCgroups(name string) ([]string, error) {
	if _, err := os.Stat(cgroupRoot + "/cgroup.controllers"); err == nil {
		// cgroup v2 delegates no controllers to the children of a cgroup that contains processes, such as the current one.
		dir := filepath.Join(cgroupRoot, name)
		return []string{dir}, os.Mkdir(dir, 0o755)
	}
	currentCgroups, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var dirs []string
	for _, line := range strings.Fields(string(currentCgroups)) {
		fields := strings.SplitN(line, ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		parent := filepath.Join(cgroupRoot, hierarchy, fields[2])
		dir := filepath.Join(parent, name)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return dirs, err
		}
		dirs = append(dirs, dir)
		if hierarchy != "cpuset" {
			continue
		}
		// A new cpuset rejects processes until it has CPUs and memory nodes.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(parent, file))
			if err := errors.Join(err, os.WriteFile(filepath.Join(dir, file), value, 0)); err != nil {
				return dirs, err
			}
		}
	}
	return dirs, nil
}

// removeCgroups removes the cgroups in dirs recursively. It fails while any of them contains a process.
func removeCgroups(dirs []string) error {
	var all []string
	for _, dir := range dirs {
		// Errors are ignored: a cgroup may be removed concurrently, and a skipped one makes its parent's removal fail.
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				all = append(all, path)
				// A process frozen by runc cannot exit, and blocks the removal of its cgroup in every hierarchy. Only the
				// freezer hierarchy has this file.
				_ = os.WriteFile(filepath.Join(path, "freezer.state"), []byte("THAWED"), 0)
			}
			return nil
		})
	}
	for _, dir := range slices.Backward(all) {
		if err := os.Remove(dir); err != nil {
			return err
		}
	}
	return nil
}
