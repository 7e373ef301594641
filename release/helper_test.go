package release

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/internal/lib/filehash"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// buildFakeELF returns the headers of an executable: a static one, or one that names a loader and imports one
// symbol of the given version from the C library.
func buildFakeELF(arch, loader, version string) []byte {
	const headerSize, segmentSize, sectionSize = 64, 56, 64
	out := make([]byte, headerSize+segmentSize)
	appendValues := func(values ...any) (offset, size uint64) {
		start := len(out)
		for _, v := range values {
			out, _ = binary.Append(out, binary.LittleEndian, v)
		}
		return uint64(start), uint64(len(out) - start)
	}
	var segment elf.Prog64
	if loader != "" {
		segment.Type = uint32(elf.PT_INTERP)
		segment.Off, segment.Filesz = appendValues([]byte(loader + "\x00"))
	}
	sections := []elf.Section64{{}}
	addSection := func(kind elf.SectionType, values ...any) {
		s := elf.Section64{Type: uint32(kind), Link: 1}
		s.Off, s.Size = appendValues(values...)
		sections = append(sections, s)
	}
	addSection(elf.SHT_STRTAB, []byte("\x00f\x00"+version+"\x00"))
	addSection(elf.SHT_DYNSYM, elf.Sym64{}, elf.Sym64{Name: 1, Info: elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC)})
	addSection(elf.SHT_GNU_VERSYM, []uint16{0, 2})
	addSection(elf.SHT_GNU_VERNEED, []uint16{1, 1}, []uint32{1, 16, 0}, uint32(0), []uint16{0, 2}, []uint32{3, 0})
	header := elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(architectures[arch].machine), Version: 1,
		Ehsize: headerSize, Phoff: headerSize, Phentsize: segmentSize, Phnum: 1, Shentsize: sectionSize, Shnum: uint16(len(sections)),
	}
	header.Shoff, _ = appendValues(sections)
	_, _ = binary.Encode(out, binary.LittleEndian, header)
	_, _ = binary.Encode(out[headerSize:], binary.LittleEndian, segment)
	return out
}

// createFakeInstallation stubs the executable path to a temporary directory that contains files.
func createFakeInstallation(t *testing.T, files map[string][]byte) string {
	t.Helper()
	installDir, err := filepath.EvalSymlinks(t.TempDir())
	testutil.NoError(t, err)
	testutil.WriteFile(t, filepath.Join(installDir, "kubekiln"), "", 0o755)
	for name, content := range files {
		testutil.WriteFile(t, filepath.Join(installDir, name), content, 0o755)
	}
	getExecutablePath = func() (string, error) { return filepath.Join(installDir, "kubekiln"), nil }
	t.Cleanup(func() { getExecutablePath, publishedAt = os.Executable, "" })
	return installDir
}

const glibcLoader = "/lib64/ld-linux-x86-64.so.2"

func TestHelperRejectsIncompatibleBinary(t *testing.T) {
	for expected, content := range map[string][]byte{
		"is not a Linux executable":              []byte("\xcf\xfa\xed\xfe, as on macOS"),
		"is for arm64, and the machine is amd64": buildFakeELF("arm64", "", ""),
		"needs glibc 2.38":                       buildFakeELF("amd64", glibcLoader, "GLIBC_2.38"),
		"needs the loader /lib/ld-musl":          buildFakeELF("amd64", "/lib/ld-musl-x86_64.so.1", ""),
	} {
		createFakeInstallation(t, map[string][]byte{"kubekiln-node": content})
		_, _, err := mustResolve(t, ".", "", Pins{}).ResolveHelper("amd64")
		assertErrorContains(t, err, expected, "CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build -o")
	}
	createFakeInstallation(t, nil)
	_, _, err := mustResolve(t, ".", "", Pins{}).ResolveHelper("arm64")
	assertErrorContains(t, err, "kubekiln-node is in none of", "GOARCH=arm64")
}

func TestHelperIsFound(t *testing.T) {
	installDir := createFakeInstallation(t, map[string][]byte{
		"kubekiln-node":             buildFakeELF("amd64", glibcLoader, "GLIBC_2.34"),
		"linux_arm64/kubekiln-node": buildFakeELF("arm64", "", ""),
		"custom/kubekiln-node":      buildFakeELF("amd64", "", ""),
	})
	for _, test := range []struct{ settings, published, arch, file, url string }{
		{"", "", "amd64", "kubekiln-node", ""},
		{"", "https://example.com/v1", "arm64", "linux_arm64/kubekiln-node", "https://example.com/v1/kubekiln-node-linux-arm64"},
		{"artifacts: {directory: custom}", "https://example.com/v1", "amd64", "custom/kubekiln-node", ""},
		{"artifacts: {directory: custom, mirror: 'http://m'}", "https://example.com/v1", "arm64", "linux_arm64/kubekiln-node", "http://m/arm64/kubekiln-node"},
	} {
		publishedAt = test.published
		file, d, err := mustResolve(t, installDir, test.settings, Pins{}).ResolveHelper(test.arch)
		sum, _ := filehash.SHA256(file)
		if err != nil || file != filepath.Join(installDir, test.file) || d.URL != test.url || d.SHA256 != sum {
			t.Errorf("%+v: got %s, %+v, %v", test, file, d, err)
		}
	}
}
