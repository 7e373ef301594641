package imagetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const toolTimeout = time.Hour

// assertToolOutput runs tool, and fails the test unless it succeeds, prints no warning, and its output matches expectedPattern.
func assertToolOutput(t testing.TB, expectedPattern, tool string, args ...string) {
	t.Helper()
	out, err := command.Run(t.Context(), toolTimeout, append([]string{tool}, args...), func(cmd *exec.Cmd) { cmd.Stderr = cmd.Stdout })
	if err != nil || !regexp.MustCompile(expectedPattern).MatchString(out) || regexp.MustCompile(`(?i)warning|caution|problem:`).MatchString(out) {
		t.Fatalf("%s %q: %v\n%s", tool, args, err, out)
	}
}

// CheckTable runs sgdisk to verify the partition table of a raw disk or an ISO.
func CheckTable(t testing.TB, path string) {
	t.Helper()
	assertToolOutput(t, "No problems found", "sgdisk", "--verify", path)
}

// CheckISO runs xorriso to verify an ISO's boot records.
func CheckISO(t testing.TB, path string) {
	t.Helper()
	assertToolOutput(t, `(?s)BIOS +y.*UEFI +y.*boot-info-table grub2-boot-info.*MBR protective-msdos-label grub2-mbr.*GPT`, "xorriso",
		"-return_with", "WARNING", "32", "-indev", path, "-report_el_torito", "plain", "-report_system_area", "plain")
}

// CheckESP runs fsck.fat to verify the EFI system partition of a raw disk or an ISO.
func CheckESP(t testing.TB, path string) {
	t.Helper()
	f := testutil.Must(os.Open(path))
	defer f.Close()
	disk := testutil.Must(extent.FromFile(f))
	esp, file := testutil.Must(layout.ReadTable(disk)).FindPartition(layout.PartESP), filepath.Join(t.TempDir(), "esp")
	testutil.NoError(t, disk.Slice(esp.Start, esp.Size).WriteFile(t.Context(), file, 0o600))
	assertToolOutput(t, `^fsck.fat .*\n.* files, \d+/\d+ clusters\n$`, "fsck.fat", "-n", file)
}
