// Package images assembles a base OS and one machine's Ignition config into a disk image, an ISO or network boot
// files. It runs no subprocess and needs no privileges, and its output is reproducible.
package images

import (
	"fmt"
	"os"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
)

// Base is an open base file. Images derived from it read the file lazily, so close it last.
type Base struct {
	Manifest *slot.Manifest
	Archive  slot.Archive

	file *os.File
}

// OpenBase opens a base file and reads its manifest.
func OpenBase(path string) (*Base, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open the base: %w", err)
	}
	b := &Base{file: f}
	if err := b.readManifest(); err != nil {
		f.Close()
		return nil, fmt.Errorf("%s is not a usable base file: %w", path, err)
	}
	return b, nil
}

func (b *Base) readManifest() error {
	content, err := extent.FromFile(b.file)
	if err != nil {
		return err
	}
	if b.Archive, err = slot.Read(content); err != nil {
		return err
	}
	if b.Manifest, err = b.Archive.ReadManifest(); err != nil {
		return err
	}
	for name := range b.Manifest.SHA256 {
		if !b.Archive.Has(name) {
			return fmt.Errorf("missing archive member %q", name)
		}
	}
	return nil
}

// Close closes the file.
func (b *Base) Close() error { return b.file.Close() }
