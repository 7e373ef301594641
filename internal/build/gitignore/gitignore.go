// Package gitignore keeps secrets and images out of git add -A by appending to a directory's
// .gitignore. It never rewrites a line, and does not run git.
package gitignore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// FileName is the name of the file that this package appends to.
const FileName = ".gitignore"

// IgnoreFiles appends a pattern for each name, a slash-separated path relative to dir, that is not ignored yet.
func IgnoreFiles(dir string, names ...string) error {
	return appendLines(dir, func(lines []string) (added []string) {
		rules := parseRules(lines)
		for _, name := range names {
			if !rules.isIgnored(name) {
				added = append(added, formatPattern(name))
			}
		}
		return added
	})
}

// UnignoreFile appends a negated pattern if dir's .gitignore ignores name. The pattern that matches
// stays, because it may also match files in subdirectories.
func UnignoreFile(dir, name string) error {
	return appendLines(dir, func(lines []string) []string {
		if parseRules(lines).isIgnored(name) {
			return []string{"!" + formatPattern(name)}
		}
		return nil
	})
}

// AddPatterns appends each pattern that dir's .gitignore does not contain.
func AddPatterns(dir string, patterns ...string) error {
	return appendLines(dir, func(lines []string) []string {
		return slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool { return slices.Contains(lines, pattern) })
	})
}

// IgnoreDirectory ignores everything in dir, including its .gitignore.
func IgnoreDirectory(dir string) error { return AddPatterns(dir, "*") }

// appendLines uses one O_APPEND write, which preserves the file's mode and concurrent writers' lines.
// It does not sync: callers repeat it on every run.
func appendLines(dir string, selectLines func(existing []string) []string) error {
	path := filepath.Join(dir, FileName)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("update %s: %w", path, err)
	}
	added := selectLines(strings.Split(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n"))
	if len(added) == 0 {
		return nil
	}
	text := strings.Join(added, "\n") + "\n"
	if len(data) > 0 && data[len(data)-1] != '\n' {
		text = "\n" + text
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("update %s: %w", path, err)
	}
	return nil
}
