//go:build lab

package iso9660

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestXorrisoReadsFilesAndBootEntries(t *testing.T) {
	v := Volume{Label: "KUBEKILN", Boot: []BootEntry{{BIOS, "boot/bios.img"}, {UEFI, "boot/efi.img"}}, Files: map[string]extent.Map{
		"boot/bios.img": extent.FromBytes(bytes.Repeat([]byte("b"), 5000)), "boot/efi.img": extent.FromBytes(bytes.Repeat([]byte("e"), 8192)), "empty": {},
	}}
	for i := range 50 {
		v.Files[fmt.Sprintf("a/b/Mixed-Case_and-rather-long-name.%d.tar.gz", i)] = extent.FromBytes(fmt.Append(nil, i))
	}
	m, _, err := v.Encode()
	testutil.NoError(t, err)
	dir := t.TempDir()
	data, _ := m.ReadAll()
	testutil.NoError(t, os.WriteFile(filepath.Join(dir, "cd.iso"), data, 0o600))
	args := []string{"xorriso", "-return_with", "WARNING", "32", "-osirrox", "on", "-indev", "cd.iso", "-report_el_torito", "plain",
		"-extract", "/", "files"}
	const timeout = time.Hour
	report, err := command.Run(t.Context(), timeout, args, func(cmd *exec.Cmd) { cmd.Dir, cmd.Stderr = dir, cmd.Stdout })
	expected := `(?s)1 +BIOS +y +none +0x0000 +0x00 +4 .*2 +UEFI +y +none +0x0000 +0x00 +16 .*/boot/bios.img.*/boot/efi.img`
	if err != nil || !regexp.MustCompile(expected).MatchString(report) {
		t.Fatalf("xorriso: %v\n%s", err, report)
	}
	t.Cleanup(func() { binaries.Run(t, "chmod", "-R", "u+w", dir) })
	for name, content := range v.Files {
		expected, _ := content.ReadAll()
		if actual, err := os.ReadFile(filepath.Join(dir, "files", name)); err != nil || !bytes.Equal(actual, expected) {
			t.Errorf("%s: got %d bytes, expected %d: %v", name, len(actual), len(expected), err)
		}
	}
}
