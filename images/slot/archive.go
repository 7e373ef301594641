// Package slot defines the content of an OS slot: one uncompressed tar archive that GRUB and the initrd read in place.
// A base file is such an archive. A system adds the helper, and a machine's archive adds a spec and a config. Disks,
// ISOs and network boots all use the same archive.
package slot

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kubekiln/kubekiln/images/extent"
)

// The members of a base.
const (
	FileManifest = "base.json"
	FileKernel   = "kernel"
	FileInitrd   = "initrd"
	// FileDebian and FileKubernetes are squashfs images, each followed by its dm-verity tree.
	FileDebian     = "debian.img"
	FileKubernetes = "kubernetes.img"

	// The EFI system partition for disks with 512-byte and 4096-byte sectors, and for ISOs. Trailing zeros are omitted
	// from the first two.
	FileESP512  = "esp-512.img"
	FileESP4096 = "esp-4096.img"
	FileESPISO  = "esp-iso.img"
	// GRUB's two stages for the BIOS, on disks and on ISOs. An arm64 base has none.
	FileDiskMBR  = "disk-mbr.img"
	FileDiskCore = "disk-core.img"
	FileISOMBR   = "iso-mbr.img"
	FileISOCore  = "iso-core.img"
	// iPXE, which firmware loads over the network.
	FileIPXEBIOS = "ipxe.kpxe"
	FileIPXEEFI  = "ipxe.efi"
)

// The members that a system adds to a base.
const (
	// FileHelper is a second initrd that contains kubekiln-node.
	FileHelper = "helper"
	// FileBootScript is the GRUB script that boots the slot.
	FileBootScript = "boot.cfg"
)

// The machine-specific members. They are stored last, in this order.
const (
	FileSpec   = "node.json"
	FileConfig = "config.ign"
)

const (
	blockSize = 512
	// Alignment is the alignment of every member's content, as loop devices and reflinks require.
	Alignment = 4096
	// paddingName is the name of the members that exist only for alignment.
	paddingName = ".pad"

	maxMembers = 256
	// MaxInMemorySize is the maximum size of a member that is read into memory.
	MaxInMemorySize = 512 << 20
)

// Member is one file of an archive.
type Member struct {
	Name    string
	Content extent.Map
}

// Archive is a list of members.
type Archive []Member

// Read lists the archive at the start of m without reading its members.
func Read(m extent.Map) (Archive, error) {
	source := m.Reader()
	reader := tar.NewReader(source)
	var a Archive
	for range maxMembers {
		h, err := reader.Next()
		if err == io.EOF {
			return a, nil
		}
		if err != nil {
			return nil, err
		}
		offset, _ := source.Seek(0, io.SeekCurrent)
		if h.Size > m.Size-offset {
			return nil, fmt.Errorf("%q is truncated", h.Name)
		}
		if h.Name != paddingName {
			a = append(a, Member{h.Name, m.Slice(offset, h.Size)})
		}
	}
	return nil, errors.New("the archive has too many members")
}

// HasSignature reports whether m starts with the header that Archive.Encode writes first in every archive.
func HasSignature(m extent.Map) (bool, error) {
	signature, err := encodePadding(Alignment-blockSize).Slice(0, blockSize).ReadAll()
	if err != nil {
		return false, err
	}
	first, err := m.Slice(0, blockSize).ReadAll()
	return err == nil && bytes.Equal(first, signature), err
}

// Get returns a member's content, which is empty when there is no such member.
func (a Archive) Get(name string) extent.Map {
	for _, m := range a {
		if m.Name == name {
			return m.Content
		}
	}
	return extent.Map{}
}

// Has reports whether a member exists and is not empty.
func (a Archive) Has(name string) bool { return a.Get(name).Size > 0 }

// ReadMember reads a member.
func (a Archive) ReadMember(name string) ([]byte, error) {
	content := a.Get(name)
	if content.Size > MaxInMemorySize {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, MaxInMemorySize>>20)
	}
	data, err := content.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return data, nil
}

// With returns a copy of the archive with the member appended and any existing member of that name removed.
func (a Archive) With(name string, content extent.Map) Archive {
	return append(a.Without(name), Member{name, content})
}

// Without returns the archive without the named members.
func (a Archive) Without(names ...string) Archive {
	return slices.DeleteFunc(slices.Clone(a), func(m Member) bool { return slices.Contains(names, m.Name) })
}

// Encode returns the archive's bytes.
func (a Archive) Encode() (extent.Map, error) {
	var out extent.Map
	for _, m := range a {
		entry, err := m.encodeEntry()
		if err != nil {
			return extent.Map{}, err
		}
		out.InsertAt(out.Size, entry)
	}
	out.Size += Alignment // Zero blocks terminate a tar archive.
	return out, nil
}

// encodeEntry returns the member's content, preceded by exactly Alignment bytes of headers and padded to a multiple of
// Alignment. A padding member fills each gap.
func (m Member) encodeEntry() (extent.Map, error) {
	h, err := encodeHeader(m.Name, m.Content.Size)
	if err != nil {
		return extent.Map{}, err
	}
	content := m.Content.Padded(blockSize)
	return extent.Concat(encodePadding(Alignment-blockSize), h, content, encodePadding(extent.RoundUp(content.Size, Alignment)-content.Size)), nil
}

// encodePadding returns a padding member of size bytes, including its header.
func encodePadding(size int64) extent.Map {
	if size == 0 {
		return extent.Map{}
	}
	h, _ := encodeHeader(paddingName, size-blockSize) // Neither the name nor the size can be too long.
	h.Size = size
	return h
}

func encodeHeader(name string, size int64) (extent.Map, error) {
	var b bytes.Buffer
	h := &tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Unix(0, 0), Format: tar.FormatUSTAR}
	if err := tar.NewWriter(&b).WriteHeader(h); err != nil {
		return extent.Map{}, fmt.Errorf("store %s of %d MiB in a slot: %w", name, size>>20, err)
	}
	return extent.FromBytes(b.Bytes()), nil
}

// decodeJSONMember reads a JSON member whose format version must be FormatVersion.
func decodeJSONMember[T any](a Archive, name string) (*T, error) {
	if !a.Has(name) {
		return nil, fmt.Errorf("missing archive member %s", name)
	}
	data, err := a.ReadMember(name)
	if err != nil {
		return nil, err
	}
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	if head.Version != FormatVersion {
		return nil, fmt.Errorf("%s has format version %d, expected %d", name, head.Version, FormatVersion)
	}
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return value, nil
}
