package qemu

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Firmware is the firmware type of an amd64 VM. An arm64 VM always uses UEFI.
type Firmware int

// The kinds of firmware.
const (
	BIOS Firmware = iota
	UEFI
)

// firmwareDescriptor is a subset of QEMU's firmware descriptor, which its docs/interop/firmware.json specifies.
type firmwareDescriptor struct {
	Interfaces []string `json:"interface-types"`
	Mapping    struct {
		Code      flashImage `json:"executable"`
		Variables flashImage `json:"nvram-template"`
	}
	Targets  []struct{ Architecture string }
	Features []string
}

type flashImage struct{ Filename, Format string }

// buildFlashArgs returns the arguments that attach UEFI firmware, with variables that persist across starts.
func (vm *VM) buildFlashArgs(arch archConfig) ([]string, error) {
	d, err := findUEFI(arch)
	if err != nil {
		return nil, err
	}
	variables := d.Mapping.Variables
	variables.Filename = filepath.Join(vm.Dir, "uefi-variables")
	if _, err := os.Stat(variables.Filename); err != nil {
		template, err := os.ReadFile(d.Mapping.Variables.Filename)
		if err == nil {
			err = os.WriteFile(variables.Filename, template, 0o600)
		}
		if err != nil {
			return nil, fmt.Errorf("copy the UEFI variables: %w", err)
		}
	}
	drive := func(f flashImage) string { return "if=pflash,format=" + f.Format + ",file=" + escapeOption(f.Filename) }
	return []string{"-drive", drive(d.Mapping.Code) + ",readonly=on", "-drive", drive(variables)}, nil
}

// findUEFI returns the first firmware without Secure Boot that is installed under QEMU's prefix.
func findUEFI(arch archConfig) (*firmwareDescriptor, error) {
	binaryPath, err := exec.LookPath(arch.getBinaryName())
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(filepath.Dir(binaryPath), "..", "share", "qemu", "firmware")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		var d firmwareDescriptor
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil || !strings.HasSuffix(entry.Name(), ".json") || json.Unmarshal(data, &d) != nil {
			continue
		}
		if slices.Contains(d.Interfaces, "uefi") && slices.Contains(d.Targets, struct{ Architecture string }{arch.target}) &&
			d.Mapping.Variables.Filename != "" && !slices.Contains(d.Features, "secure-boot") {
			return &d, nil
		}
	}
	return nil, fmt.Errorf("%s describes no UEFI firmware for %s: on Debian, install ovmf or qemu-efi-aarch64", dir, arch.target)
}
