package binaries

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// WriteStubNodeBinary writes to dir the smallest file that is accepted as an amd64 kubekiln-node, for tests that generate machines
// without booting them.
func WriteStubNodeBinary(t testing.TB, dir string) {
	t.Helper()
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT)}
	copy(header.Ident[:], elf.ELFMAG+string([]byte{byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)}))
	data, err := binary.Append(nil, binary.LittleEndian, header)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "kubekiln-node"), data, 0o755)
	}
	testutil.NoError(t, err)
}
