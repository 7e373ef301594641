package outputdir

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// checkReplaceable returns an error unless name is absent, or is a file that kubekiln wrote and that
// isUnmodified accepts, given its recorded stamp. It returns the file's stat stamp.
func (d *Directory) checkReplaceable(name string, isUnmodified func(stamp string) bool) (string, error) {
	destination := d.tree.destinationPath(d.relativePath(name))
	info, err := os.Lstat(destination)
	stamp, isRecorded := d.tree.committed.Directories[d.dir].Files[name]
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("write %s: %w", destination, err)
	case !isRecorded || !info.Mode().IsRegular():
		return "", fmt.Errorf("%s already exists, and kubekiln did not write it; move it, or choose another --out", destination)
	case !isUnmodified(stamp):
		return "", newModifiedError(destination)
	}
	return formatStatStamp(info), nil
}

// CheckWritable returns the error that a later Write of new content to name would.
func (d *Directory) CheckWritable(name string) error {
	_, err := d.checkReplaceable(name, func(stamp string) bool { return matchesStamp(d.tree.destinationPath(d.relativePath(name)), stamp) })
	return err
}

func newModifiedError(file string) error {
	return fmt.Errorf("%s was modified after kubekiln wrote it, or a VM has it open, so it is not replaced; move it, or choose another --out", file)
}

// checkUnchangedSinceStaging detects a write between checkReplaceable and Commit, which an image
// build can separate by minutes.
func (d *Directory) checkUnchangedSinceStaging() error {
	for name, expected := range d.changed {
		if destination := d.tree.destinationPath(d.relativePath(name)); readStatStamp(destination) != expected {
			return newModifiedError(destination)
		}
	}
	return nil
}

// readStatStamp returns a file's size and modification time, or "" if it does not exist.
func readStatStamp(file string) string {
	info, err := os.Lstat(file)
	if err != nil {
		return ""
	}
	return formatStatStamp(info)
}

// haveEqualContent reports whether two files can be read and contain the same bytes.
func haveEqualContent(first, second string) bool {
	const chunkSize = 1 << 20
	var readers [2]*bufio.Reader
	for i, name := range []string{first, second} {
		file, err := os.Open(name)
		if err != nil {
			return false
		}
		defer file.Close()
		readers[i] = bufio.NewReaderSize(file, chunkSize)
	}
	for {
		a, errA := readers[0].Peek(chunkSize)
		b, errB := readers[1].Peek(chunkSize)
		if equal := bytes.Equal(a, b); !equal || errA != nil || errB != nil {
			return equal && errors.Is(errA, io.EOF) && errors.Is(errB, io.EOF)
		}
		for _, reader := range readers {
			_, _ = reader.Discard(chunkSize) // Peek has buffered these bytes.
		}
	}
}
