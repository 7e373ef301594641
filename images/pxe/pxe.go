// Package pxe lays out the files of a network boot.
package pxe

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
)

// The files of a network boot.
const (
	// Script is for iPXE. It loads the other files by relative path.
	Script = "boot.ipxe"
	Kernel = "kernel"
	Initrd = "initrd"
	OS     = "os.img"
	// Node is the only file that differs between machines, and the only one that can contain secrets.
	Node = "node.img"

	// LoaderBIOS and LoaderUEFI are the iPXE binaries that firmware loads. An arm64 system has only LoaderUEFI.
	LoaderBIOS = "undionly.kpxe"
	LoaderUEFI = "ipxe.efi"
)

// ListInitrds returns the names of the initrds in the order in which they are loaded.
func ListInitrds() []string { return []string{Initrd, OS, Node} }

// BuildFiles returns an image's files by name.
func BuildFiles(img *images.Image) (map[string]extent.Map, error) {
	osInitrd, err := img.System.BuildOSInitrd()
	if err != nil {
		return nil, err
	}
	nodeInitrd, err := img.BuildNodeInitrd()
	if err != nil {
		return nil, err
	}
	script, err := renderScript(img.System.KernelArgs())
	if err != nil {
		return nil, err
	}
	files := map[string]extent.Map{
		Script: extent.FromBytes([]byte(script)), Kernel: img.System.Kernel(), Initrd: img.System.Initrd(), OS: osInitrd, Node: nodeInitrd,
	}
	for name, member := range map[string]string{LoaderBIOS: slot.FileIPXEBIOS, LoaderUEFI: slot.FileIPXEEFI} {
		if img.System.Archive.Has(member) {
			files[name] = img.System.Archive.Get(member)
		}
	}
	return files, nil
}

// ipxeSyntaxPattern matches the arguments that iPXE would interpret. Its scripts have no way to quote them.
var ipxeSyntaxPattern = regexp.MustCompile(`\$\{|\s|^#|\\$|^(;|&&|\|\|)$`)

func renderScript(args []string) (string, error) {
	if i := slices.IndexFunc(args, ipxeSyntaxPattern.MatchString); i >= 0 {
		return "", fmt.Errorf("iPXE cannot pass the kernel argument %q unchanged: remove it from base.kernelArgs", args[i])
	}
	kernel, initrds := []string{"kernel", Kernel}, []string{}
	for _, name := range ListInitrds() {
		// With an older iPXE on UEFI, the kernel loads only the initrds that its arguments name.
		kernel, initrds = append(kernel, "initrd="+name), append(initrds, "initrd "+name)
	}
	lines := slices.Concat([]string{"#!ipxe", "imgfree", strings.Join(append(kernel, args...), " ")}, initrds, []string{"boot\n"})
	return strings.Join(lines, "\n"), nil
}
