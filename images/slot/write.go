package slot

import (
	"fmt"
	"io"

	"github.com/kubekiln/kubekiln/images/extent"
)

// Device is a disk that is open for writing.
type Device interface {
	io.WriterAt
	Sync() error
}

// WriteDurably writes content to d at offset and syncs it, so that it survives a power failure.
func WriteDurably(d Device, content extent.Map, offset int64) error {
	if err := content.WriteAt(d, offset); err != nil {
		return err
	}
	return d.Sync()
}

// AppendConfig appends config to an archive that has none and is stored on d in the size bytes at offset. The block that
// links the config into the archive is written last, so the update is atomic across a power failure.
func (a Archive) AppendConfig(d Device, offset, size int64, config []byte) error {
	before, err := a.Encode()
	if err != nil {
		return err
	}
	after, err := a.With(FileConfig, extent.FromBytes(config)).Encode()
	if err != nil {
		return err
	}
	if after.Size > size {
		return fmt.Errorf("a config of %d bytes does not fit in the slot of %d bytes", len(config), size)
	}
	if err := WriteDurably(d, after.Slice(before.Size, after.Size-before.Size), offset+before.Size); err != nil {
		return err
	}
	link := before.Size - Alignment
	return WriteDurably(d, after.Slice(link, Alignment), offset+link)
}
