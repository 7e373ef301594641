// Package host reads and modifies the state that several kubekiln-node commands share: the machine's files, addresses,
// resolver configuration and hosts file.
package host

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/machine"
)

// Root is the root directory of a machine's files: "/" on a node.
type Root string

// Path returns path joined to the root directory.
func (r Root) Path(path string) string { return filepath.Join(string(r), path) }

// Read returns a file's content with surrounding whitespace trimmed, or "" if the file does not exist.
func (r Root) Read(path string) (string, error) {
	data, err := os.ReadFile(r.Path(path))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(data)), err
}

// BootIDFile contains an ID that is unique to each boot.
const BootIDFile = "/proc/sys/kernel/random/boot_id"

// BootID returns what the kubelet reports as the Node's boot ID.
func (r Root) BootID() (string, error) { return r.Read(BootIDFile) }

// WriteText calls Update for a world-readable file.
func (r Root) WriteText(path, text string) error {
	return r.Update(machine.File{Path: path, Content: []byte(text), Mode: 0o644})
}

// Update writes a file, unless it has that content already.
func (r Root) Update(file machine.File) error {
	if old, err := os.ReadFile(r.Path(file.Path)); err == nil && bytes.Equal(old, file.Content) {
		return nil
	}
	return r.Write(file)
}

// Write replaces a file atomically, and creates its parent directories if necessary.
func (r Root) Write(file machine.File) error {
	path := r.Path(file.Path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	f, err := atomicfile.Create(path, file.Mode)
	if err != nil {
		return err
	}
	defer f.Discard()
	_, err = f.Write(file.Content)
	if err == nil && file.Owner != (machine.Owner{}) {
		err = f.Chown(file.Owner.UID, file.Owner.GID)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return f.Commit()
}
