package outputdir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
)

// Directory stages the files that are generated from one source. It is safe for concurrent use.
type Directory struct {
	tree        *Tree
	dir, source string

	mu sync.Mutex
	// stamps maps each file that this run added to the directory to its stamp.
	stamps map[string]string
	// changed maps each staged file to the stat stamp of the file that it replaces.
	changed map[string]string
	// edited lists the files whose modifications WriteEditable kept.
	edited []string
}

// Write stages the file name with mode 0600. It skips a file whose content already equals data, and fails if the file was
// modified after kubekiln wrote it.
func (d *Directory) Write(name string, data []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stamps[name] = computeHashStamp(data)
	old, err := os.ReadFile(d.tree.destinationPath(d.relativePath(name)))
	if err == nil && bytes.Equal(old, data) {
		return nil
	}
	isUnmodified := func(stamp string) bool { return err == nil && computeHashStamp(old) == stamp }
	return d.stageFile(name, 0o600, isUnmodified, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// WriteEditable is Write for a file that other tools modify, as kubectl does a kubeconfig.
// The modified file is kept for as long as data equals what kubekiln last wrote.
func (d *Directory) WriteEditable(name string, data []byte) error {
	destination, stamp := d.tree.destinationPath(d.relativePath(name)), computeHashStamp(data)
	if d.tree.committed.Directories[d.dir].Files[name] != stamp || !pathExists(destination) || matchesStamp(destination, stamp) {
		return d.Write(name, data)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stamps[name], d.edited = stamp, append(d.edited, name)
	return nil
}

// CopyExecutable stages a world-readable copy of the executable at sourcePath, which must contain no secret. digest is its
// SHA-256 in hex.
func (d *Directory) CopyExecutable(name, sourcePath, digest string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stamps[name] = hashStampPrefix + digest
	isUnmodified := func(stamp string) bool { return matchesStamp(d.tree.destinationPath(d.relativePath(name)), stamp) }
	if isUnmodified(d.stamps[name]) {
		return nil
	}
	source, err := os.Open(sourcePath)
	if err != nil {
		return fmt.Errorf("copy to %s: %w", d.tree.destinationPath(d.relativePath(name)), err)
	}
	defer source.Close()
	err = d.stageFile(name, 0o755, isUnmodified, func(file *os.File) error {
		_, err := io.Copy(file, source)
		return err
	})
	if err != nil {
		return err
	}
	// Sync now, so that the disk I/O overlaps with staging the other files.
	return syncPath(d.tree.stagingPath(d.relativePath(name)))
}

// AddStagedFiles adds the files that the caller has written to the corresponding staging directory. Like Write, it fails
// if one would replace a modified file.
func (d *Directory) AddStagedFiles() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !pathExists(d.tree.stagingPath(d.dir)) {
		return nil
	}
	return fs.WalkDir(os.DirFS(d.tree.stagingPath(d.dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || d.stamps[name] != "" {
			return err
		}
		destination, staged := d.tree.destinationPath(d.relativePath(name)), d.tree.stagingPath(d.relativePath(name))
		d.stamps[name] = readStatStamp(staged)
		// Copying the output directory changes an image's modification time, but not its content.
		d.changed[name], err = d.checkReplaceable(name, func(stamp string) bool {
			return matchesStamp(destination, stamp) || !isOpenInVM(destination) && haveEqualContent(destination, staged)
		})
		return err
	})
}

func (d *Directory) relativePath(name string) string { return path.Join(d.dir, name) }

func (d *Directory) stageFile(name string, mode fs.FileMode, isUnmodified func(stamp string) bool, write func(*os.File) error) (err error) {
	if d.changed[name], err = d.checkReplaceable(name, isUnmodified); err != nil {
		return err
	}
	staged := d.tree.stagingPath(d.relativePath(name))
	if err := os.MkdirAll(filepath.Dir(staged), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
