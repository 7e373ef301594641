package gitignore

import (
	"fmt"
	"os"
	"path/filepath"
)

// IgnorePath adds patterns, and then the file at path, to the .gitignore of the file's directory. It does
// nothing unless that directory is in a git work tree or under projectDir, which may become one.
func IgnorePath(projectDir, path string, patterns ...string) error {
	dir := filepath.Dir(path)
	committable, err := isCommittable(projectDir, dir)
	if err != nil {
		return fmt.Errorf("add %s to %s: %w", path, FileName, err)
	}
	if !committable {
		return nil
	}
	if err := AddPatterns(dir, patterns...); err != nil {
		return err
	}
	return IgnoreFiles(dir, filepath.Base(path))
}

func isCommittable(projectDir, dir string) (bool, error) {
	project, err := os.Stat(projectDir)
	if err != nil {
		return false, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return false, err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return false, err
	}
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true, nil
		}
		if info, err := os.Stat(dir); err == nil && os.SameFile(project, info) {
			return true, nil
		}
		if dir == filepath.Dir(dir) {
			return false, nil
		}
	}
}
