package slot

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubekiln/kubekiln/images/extent"
)

// FormatVersion is the version of base files and of the slots built from them.
const FormatVersion = 1

// VerityBlock is the size of dm-verity's data and hash blocks.
const VerityBlock = 4096

// Manifest describes a base.
type Manifest struct {
	Version    int    `json:"version"`
	Arch       string `json:"arch"`
	Kubernetes string `json:"kubernetes"`
	// Packages lists the Debian packages that the cluster file added, firmware included.
	Packages []string `json:"packages,omitzero"`
	// Verity has an entry for each filesystem member.
	Verity map[string]Verity `json:"verity"`
	// SHA256 has the hash of every other member, in hex.
	SHA256     map[string]string `json:"sha256"`
	Components []Component       `json:"components"`
}

// Verity contains the dm-verity parameters of a filesystem. The tree uses SHA-256 and has no salt or superblock.
type Verity struct {
	DataBlocks int64  `json:"dataBlocks"`
	RootHash   string `json:"rootHash"`
}

// Component is one piece of software in a base.
type Component struct {
	Kind    ComponentKind `json:"kind"`
	Name    string        `json:"name"`
	Version string        `json:"version,omitzero"`
	// Source is the download URL of a binary, or the reference of a container image.
	Source string `json:"source,omitzero"`
	SHA256 string `json:"sha256,omitzero"`
}

// ComponentKind is the type of a component.
type ComponentKind string

// The kinds of component.
const (
	KindDebian ComponentKind = "deb"
	KindBinary ComponentKind = "program"
	KindImage  ComponentKind = "image"
)

// ReadManifest reads the manifest of the base.
func (a Archive) ReadManifest() (*Manifest, error) {
	return decodeJSONMember[Manifest](a, FileManifest)
}

// Verify reads every member of the base and compares it with the manifest.
func (a Archive) Verify(ctx context.Context) error {
	m, err := a.ReadManifest()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(m.SHA256)) {
		sum, err := a.Get(name).SHA256(ctx)
		if err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
		if sum != m.SHA256[name] {
			return fmt.Errorf("the OS image is corrupted: %s does not have the hash that %s records", name, FileManifest)
		}
	}
	return nil
}

// SystemID identifies everything in the archive except the spec and the config.
func (a Archive) SystemID(ctx context.Context) (string, error) {
	return extent.Concat(a.Get(FileManifest), a.Get(FileBootScript), a.Get(FileHelper)).SHA256(ctx)
}

// Initrd returns the initrd with the helper.
func (a Archive) Initrd() extent.Map {
	return extent.Concat(a.Get(FileInitrd).Padded(4), a.Get(FileHelper).Padded(4))
}
