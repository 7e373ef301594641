package outputdir

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/internal/build/gitignore"
)

// snapshotsDirName is a directory that is not in the record, and may contain etcd snapshots taken by upgrade.
const snapshotsDirName = "snapshots"

// updateGitignore ignores the entire directory if it contains only output. In a directory that also
// contains the user's files, such as --out ., it ignores each file of next.
func (t *Tree) updateGitignore(next record) error {
	entries, err := os.ReadDir(t.dir)
	if err != nil {
		return err
	}
	names := append(next.listFiles(), path.Join(stateDirName, recordName), path.Join(stateDirName, pendingName))
	managedEntries := map[string]bool{stateDirName: true, snapshotsDirName: true}
	for _, name := range t.committed.listFiles() {
		top, _, _ := strings.Cut(name, "/")
		managedEntries[top] = true
	}
	if !slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return !managedEntries[entry.Name()] }) {
		return gitignore.IgnoreDirectory(t.dir)
	}
	if pathExists(t.destinationPath(snapshotsDirName)) {
		names = append(names, snapshotsDirName)
	}
	return gitignore.IgnoreFiles(t.dir, names...)
}
