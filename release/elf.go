package release

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// minGlibcMinor is x of glibc 2.x on the oldest supported OS, RHEL 9.
const minGlibcMinor = 34

// architectures maps each architecture to its ELF machine type and glibc dynamic loader.
var architectures = map[string]struct {
	machine elf.Machine
	loader  string
}{
	"amd64": {elf.EM_X86_64, "/lib64/ld-linux-x86-64.so.2"},
	"arm64": {elf.EM_AARCH64, "/lib/ld-linux-aarch64.so.1"},
}

// openELF opens file, and verifies that it is a Linux executable for arch.
func openELF(file, arch string) (*elf.File, error) {
	f, err := elf.Open(file)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%s is not a Linux executable", file)
	}
	switch {
	case f.OSABI != elf.ELFOSABI_NONE && f.OSABI != elf.ELFOSABI_LINUX:
		err = fmt.Errorf("%s is not a Linux executable", file)
	case f.Machine != architectures[arch].machine:
		err = fmt.Errorf("%s is for %s, and the machine is %s", file, getArchName(f.Machine), arch)
	default:
		return f, nil
	}
	f.Close()
	return nil, err
}

func getArchName(m elf.Machine) string {
	for name, a := range architectures {
		if a.machine == m {
			return name
		}
	}
	return m.String()
}

func checkArchitecture(file, arch string) error {
	f, err := openELF(file, arch)
	if err != nil {
		return err
	}
	return f.Close()
}

// checkPortability accepts a static binary, or one whose dynamic loader and glibc version every
// supported OS provides.
func checkPortability(file, arch string) error {
	f, err := openELF(file, arch)
	if err != nil {
		return err
	}
	defer f.Close()
	for _, segment := range f.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		loader, err := io.ReadAll(segment.Open())
		if err != nil {
			return fmt.Errorf("read %s: %w", file, err)
		}
		if loader = bytes.TrimRight(loader, "\x00"); string(loader) != architectures[arch].loader {
			return fmt.Errorf("%s needs the loader %s, which nodes do not provide", file, loader)
		}
		return checkGlibc(f, file)
	}
	return nil
}

func checkGlibc(f *elf.File, file string) error {
	symbols, err := f.ImportedSymbols()
	if err != nil {
		return fmt.Errorf("read %s: %w", file, err)
	}
	for _, symbol := range symbols {
		var minor int
		if _, err := fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor); err == nil && minor > minGlibcMinor {
			return fmt.Errorf("%s needs glibc 2.%d, and a node may have only 2.%d", file, minor, minGlibcMinor)
		}
	}
	return nil
}
