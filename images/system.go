package images

import (
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/images/cpio"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
)

// System is a base with the helper and the kernel arguments, which all machines of one architecture share. It contains
// no secret.
type System struct {
	Manifest *slot.Manifest
	Archive  slot.Archive

	kernelArgs []string
}

// serialConsoles maps each architecture to its first serial port.
var serialConsoles = map[string]string{"amd64": "ttyS0", "arm64": "ttyAMA0"}

// NewSystem combines base with helper, the initrd that PackHelper wrote, and with additional kernelArgs.
func NewSystem(base *Base, helper extent.Map, kernelArgs []string) *System {
	args := slices.Concat([]string{
		"console=tty0", "console=" + serialConsoles[base.Manifest.Arch] + ",115200", "quiet",
		// A panic must cause a reboot, because a reboot rolls back a failed trial boot.
		"panic=10",
		"cryptomgr.notests",
		// Debian's "always" rounds every Go heap up to huge pages, which costs a control plane 80 MiB.
		"transparent_hugepage=madvise",
	}, kernelArgs)
	archive := base.Archive.With(slot.FileHelper, helper).With(slot.FileBootScript, extent.FromBytes(renderBootScript(args)))
	return &System{Manifest: base.Manifest, Archive: archive, kernelArgs: args}
}

// renderBootScript returns the script that GRUB sources, with the slot's device in $slot and GRUB's additional arguments in $@.
func renderBootScript(args []string) []byte {
	tokens := []string{"linux", `"($slot)/` + slot.FileKernel + `"`}
	for _, arg := range args {
		tokens = append(tokens, "'"+strings.ReplaceAll(arg, "'", `'\''`)+"'")
	}
	return []byte("if " + strings.Join(tokens, " ") + ` "$@"; then
  if initrd "($slot)/` + slot.FileInitrd + `" "($slot)/` + slot.FileHelper + `"; then
    boot
  fi
fi
`)
}

// KernelArgs returns the kernel's arguments.
func (s *System) KernelArgs() []string { return slices.Clone(s.kernelArgs) }

// Kernel returns the kernel.
func (s *System) Kernel() extent.Map { return s.Archive.Get(slot.FileKernel) }

// Initrd returns the first initrd of a network boot.
func (s *System) Initrd() extent.Map { return s.Archive.Initrd() }

// BuildOSInitrd returns the second initrd of a network boot, which contains the entire system.
func (s *System) BuildOSInitrd() (extent.Map, error) {
	return packAsInitrd(slot.NetbootSystem, s.Archive)
}

func packAsInitrd(name string, a slot.Archive) (extent.Map, error) {
	content, err := a.Encode()
	if err != nil {
		return extent.Map{}, err
	}
	return cpio.EncodeArchive(cpio.Entry{Name: name, Mode: 0o600, Content: content})
}
