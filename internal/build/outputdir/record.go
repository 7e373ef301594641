package outputdir

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/lib/filehash"
)

const (
	recordVersion = 1
	stateDirName  = ".kubekiln"
	recordName    = "written.json"
	// pendingName is the record of a commit in progress.
	pendingName     = "pending.json"
	hashStampPrefix = "sha256:"
)

// record lists the files that kubekiln wrote.
type record struct {
	Version     int                        `json:"version"`
	Cluster     Cluster                    `json:"cluster,omitzero"`
	Directories map[string]directoryRecord `json:"folders"`
}

// Cluster identifies the cluster that a tree was written for. It is optional in a record.
type Cluster struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// RotatedTokens lists the IDs of bootstrap tokens that must not be written again.
	RotatedTokens []string `json:"rotatedTokens,omitempty"`
}

// listFiles returns the sorted paths of the record's files.
func (r record) listFiles() []string {
	var files []string
	for dir, directory := range r.Directories {
		for name := range directory.Files {
			files = append(files, path.Join(dir, name))
		}
	}
	slices.Sort(files)
	return files
}

type directoryRecord struct {
	Source string `json:"source"`
	// Files maps a file name to a stamp that detects modification: its hash or, for files that are too large to hash quickly, its
	// size and modification time.
	Files map[string]string `json:"files"`
}

func computeHashStamp(data []byte) string {
	return fmt.Sprintf("%s%x", hashStampPrefix, sha256.Sum256(data))
}

func formatStatStamp(info fs.FileInfo) string {
	return fmt.Sprintf("size:%d,time:%d", info.Size(), info.ModTime().UnixNano())
}

func matchesStamp(file, stamp string) bool {
	info, err := os.Lstat(file)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	if expected, ok := strings.CutPrefix(stamp, hashStampPrefix); ok {
		actual, err := filehash.SHA256(file)
		return err == nil && actual == expected
	}
	return formatStatStamp(info) == stamp && !isOpenInVM(file)
}

// isOpenInVM detects a disk that a VM has not written to yet. An ISO is attached read-only, so replacing it loses nothing.
func isOpenInVM(file string) bool { return filepath.Ext(file) != ".iso" && isLocked(file) }

func readRecord(file string) (record, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return record{}, err
	}
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return record{}, err
	}
	if r.Version != recordVersion {
		return record{}, fmt.Errorf("the record has format version %d, expected %d", r.Version, recordVersion)
	}
	for dir, directory := range r.Directories {
		for name := range directory.Files {
			if !filepath.IsLocal(path.Join(dir, name)) {
				return record{}, fmt.Errorf("the record lists %s, which is outside the output directory", path.Join(dir, name))
			}
		}
	}
	return r, nil
}

// ReadSourceDigests returns the source digest of each directory that kubekiln wrote under dir.
func ReadSourceDigests(dir string) (map[string]string, error) {
	t := Tree{dir: dir}
	if err := t.loadRecord(); err != nil {
		return nil, err
	}
	sources := map[string]string{}
	for name, directory := range t.committed.Directories {
		sources[name] = directory.Source
	}
	return sources, nil
}

// IsRecorded reports whether data is what kubekiln last wrote to the file name at the top of dir.
func IsRecorded(dir, name string, data []byte) bool {
	t := Tree{dir: dir}
	return t.loadRecord() == nil && t.committed.Directories["."].Files[name] == computeHashStamp(data)
}

func (t *Tree) loadRecord() (err error) {
	if t.committed, err = readRecord(t.statePath(recordName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read %s: %w; choose another --out, or rename %s, which may contain disks and snapshots", t.statePath(recordName), err, t.dir)
	}
	return nil
}

// recoverInterruptedCommit reads the record, and adds to it the files that a killed commit had already renamed.
func (t *Tree) recoverInterruptedCommit() error {
	if err := t.loadRecord(); err != nil {
		return err
	}
	// An unreadable pending record was not yet durable, so no file had been renamed.
	if pending, err := readRecord(t.statePath(pendingName)); err == nil {
		if err := t.mergePendingRecord(pending); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(t.statePath(pendingName)), os.RemoveAll(t.stagingPath("")))
}

// mixedSource marks a directory with files from two sources. It equals no digest, so the next commit removes its images.
const mixedSource = "mixed"

func (t *Tree) mergePendingRecord(pending record) error {
	merged := record{Version: recordVersion, Cluster: pending.Cluster, Directories: map[string]directoryRecord{}}
	maps.Copy(merged.Directories, t.committed.Directories)
	for dir, directory := range pending.Directories {
		old := merged.Directories[dir]
		maps.DeleteFunc(directory.Files, func(name, stamp string) bool { return !matchesStamp(t.destinationPath(path.Join(dir, name)), stamp) })
		for name, stamp := range old.Files {
			if _, moved := directory.Files[name]; !moved && pathExists(t.destinationPath(path.Join(dir, name))) {
				directory.Files[name] = stamp
				if directory.Source != old.Source {
					directory.Source = mixedSource
				}
			}
		}
		merged.Directories[dir] = directory
	}
	t.committed = merged
	data, err := json.Marshal(merged)
	if err != nil {
		return err
	}
	return atomicfile.Write(t.statePath(recordName), data, 0o600)
}
