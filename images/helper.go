package images

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"

	"github.com/kubekiln/kubekiln/images/cpio"
	"github.com/kubekiln/kubekiln/images/extent"
)

// PackHelper writes to path an initrd whose init process is the kubekiln-node binary at binaryPath.
func PackHelper(path, binaryPath string) error {
	data, err := os.ReadFile(binaryPath)
	if err != nil {
		return err
	}
	if data, err = stripBinary(data); err != nil {
		return fmt.Errorf("read %s: %w", binaryPath, err)
	}
	return cpio.WriteCompressed(path, cpio.Entry{Name: "init", Mode: 0o755, Content: extent.FromBytes(data)})
}

// stripBinary removes everything outside the segments of a 64-bit ELF binary. Symbols and debug information are a third
// of its size, and every node would read them at boot and keep them in memory.
func stripBinary(binary []byte) ([]byte, error) {
	f, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return nil, err
	}
	const headerSize = 64
	end := uint64(headerSize)
	for _, segment := range f.Progs {
		end = max(end, segment.Off+segment.Filesz)
	}
	if f.Class != elf.ELFCLASS64 || end > uint64(len(binary)) {
		return nil, fmt.Errorf("the file is truncated or not an %s binary", elf.ELFCLASS64)
	}
	clear(binary[0x28:0x30])       // The offset of the section header table.
	clear(binary[0x3c:headerSize]) // The section count and the index of the section name table.
	return binary[:end], nil
}
