// Package outputdir writes the --out tree. New files are staged, synced and only then renamed to their destinations. A record of
// the written files distinguishes kubekiln's files from all others.
package outputdir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/kubekiln/kubekiln/internal/build/gitignore"
	"github.com/kubekiln/kubekiln/internal/lib/filelock"
)

// Tree is a transaction on an output directory. No change is visible there before Commit.
type Tree struct {
	dir  string
	lock io.Closer
	// createdDirs lists the directories that Open created, deepest first.
	createdDirs []string
	committed   record
	cluster     Cluster

	mu          sync.Mutex
	directories map[string]*Directory
	// pruneSource is set by EnablePruning.
	pruneSource string
}

// Open waits until no other process is writing to dir, and recovers from a run that was killed.
func Open(ctx context.Context, dir string) (*Tree, error) {
	t := &Tree{dir: dir, directories: map[string]*Directory{}}
	for d := t.statePath(""); ; d = filepath.Dir(d) {
		if _, err := os.Lstat(d); !errors.Is(err, fs.ErrNotExist) || d == filepath.Dir(d) {
			break
		}
		t.createdDirs = append(t.createdDirs, d)
	}
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		err = os.MkdirAll(t.statePath(""), 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("create the output directory %s: %w", dir, err)
	}
	if t.lock, err = filelock.Lock(ctx, t.statePath("")); err != nil {
		return nil, err
	}
	if err := t.recoverInterruptedCommit(); err != nil {
		t.lock.Close()
		return nil, err
	}
	t.cluster = t.committed.Cluster
	// A run that is killed leaves its staged keys behind.
	if err := errors.Join(os.Mkdir(t.stagingPath(""), 0o700), gitignore.IgnoreDirectory(t.stagingPath(""))); err != nil {
		t.Close()
		return nil, fmt.Errorf("create the staging directory in %s: %w", dir, err)
	}
	return t, nil
}

// Cluster returns the cluster that the tree was written for, or the zero value if the record names none.
func (t *Tree) Cluster() Cluster { return t.cluster }

// SetCluster sets the cluster that Commit records.
func (t *Tree) SetCluster(cluster Cluster) { t.cluster = cluster }

// ListFiles returns the sorted, slash-separated paths of the files that kubekiln wrote and that still exist.
func (t *Tree) ListFiles() []string {
	return slices.DeleteFunc(t.committed.listFiles(), func(name string) bool { return !pathExists(t.destinationPath(name)) })
}

// Close discards uncommitted files and releases the lock.
func (t *Tree) Close() {
	os.RemoveAll(t.stagingPath(""))
	t.lock.Close()
	for _, dir := range t.createdDirs {
		os.Remove(dir) // only if it is empty
	}
}

// Directory returns a directory of the tree, such as nodes/cp1, or "." for the root. source is a digest of the inputs of its
// files: Commit removes the files generated from any other source. If source is empty, files persist until a run calls EnablePruning
// without writing them.
func (t *Tree) Directory(dir, source string) *Directory {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.directories[dir] == nil {
		t.directories[dir] = &Directory{tree: t, dir: dir, source: source, stamps: map[string]string{}, changed: map[string]string{}}
	}
	return t.directories[dir]
}

// StagingPath returns the staging directory of dir, for writing large files such as images before the source digest is known.
// AddStagedFiles then adds them to the commit.
func (t *Tree) StagingPath(dir string) string { return t.stagingPath(dir) }

// EnablePruning makes Commit also remove each directory that this run did not request, unless it was generated from source.
func (t *Tree) EnablePruning(source string) { t.pruneSource = source }

func (t *Tree) destinationPath(name string) string {
	return filepath.Join(t.dir, filepath.FromSlash(name))
}

func (t *Tree) statePath(name string) string { return filepath.Join(t.dir, stateDirName, name) }

func (t *Tree) stagingPath(name string) string {
	return filepath.Join(t.statePath("stage"), filepath.FromSlash(name))
}
