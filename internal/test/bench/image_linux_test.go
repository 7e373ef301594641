//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// newImageCommand returns the command that writes cp1's images from the lab's binaries, and their output directory.
func newImageCommand(t *testing.T) (image func(format string, flags ...string) []string, directory string) {
	file, kubekiln, artifacts := writeClusterFile(t, 1), filepath.Join(binaries.BuildCommands(t), "kubekiln"), binaries.Dir(t)
	return func(format string, flags ...string) []string {
		return append([]string{kubekiln, "image", file, "--node", "cp1", "--format", format, "--artifacts", artifacts}, flags...)
	}, filepath.Join(filepath.Dir(file), "out", "nodes", "cp1")
}

const commandTimeout = 12 * time.Hour

// measurePeakMemory runs a command and returns its maximum resident set size in KiB.
func measurePeakMemory(t *testing.T, args []string) int64 {
	var process *exec.Cmd
	_, err := command.Run(t.Context(), commandTimeout, args, func(cmd *exec.Cmd) { process = cmd })
	testutil.NoError(t, err)
	return process.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
}

// The peers get a prebuilt slot and boot loader, and write the same partitions. No candidate writes checksums.
const (
	repart = `systemd-repart --empty=create --size=4G --definitions=parts --dry-run=no peer.raw`
	hybrid = `xorriso -as mkisofs -quiet -r -o peer.iso -b core.img -no-emul-boot -boot-load-size 4 -boot-info-table ` +
		`-eltorito-alt-boot -e esp.img -no-emul-boot -efi-boot-part --efi-boot-image iso`
)

// TestBenchImage reports the worst of the three formats against cp.
func TestBenchImage(t *testing.T) {
	image, directory := newImageCommand(t)
	measurePeakMemory(t, image("raw,qcow2,iso"))
	work := t.TempDir()
	shell := func(script string) float64 {
		return measureCommand(t, "sh", "-ec", `cd "$1"; `+script, "sh", work, directory)
	}
	shell(`mkdir parts; cp "$2"/disk.* "$2"/boot.iso .; xorriso -osirrox on -indev boot.iso -extract / iso 2>&1; chmod -R u+w iso`)
	for i, part := range []struct{ kind, size, content string }{
		{"linux-generic", "1M", "core.img"}, {"esp", "32M", "esp.img"}, {"linux-generic", "768M", "slot.tar"}, {"linux-generic", "768M", ""}, {"var", "2G", ""},
	} {
		text := fmt.Sprintf("[Partition]\nType=%s\nSizeMinBytes=%s\nSizeMaxBytes=%[2]s\n", part.kind, part.size)
		if part.content != "" {
			shell("truncate -s %4096 iso/" + part.content)
			text += "CopyBlocks=" + filepath.Join(work, "iso", part.content) + "\n"
		}
		testutil.WriteFile(t, filepath.Join(filepath.Join(work, "parts"), fmt.Sprint(i, ".conf")), text, 0o600)
	}

	var peakKiB int64
	worst := 0.0
	for _, f := range []struct{ format, file, tools, script string }{
		{"raw", "disk.raw", "systemd-repart", repart + " && sync peer.raw"},
		{"qcow2", "disk.qcow2", "systemd-repart and qemu-img", repart + " && qemu-img convert -O qcow2 peer.raw peer.qcow2 && sync peer.qcow2"},
		{"iso", "boot.iso", "xorriso", hybrid + " && sync peer.iso"},
	} {
		removeOutputs := func() { shell(`rm -f peer.* "$2"/disk.* "$2"/boot.iso; sync -f .`) }
		medians := MeasureMedians(t, 9, "ms",
			Candidate{"kubekiln image, " + f.format, func() float64 {
				removeOutputs()
				args := image(f.format, "--checksums=false")
				return MeasureMilliseconds(func() { peakKiB = max(peakKiB, measurePeakMemory(t, args)) })
			}},
			Candidate{f.tools, func() float64 { removeOutputs(); return shell(f.script) }},
			Candidate{"cp of " + f.file, func() float64 { removeOutputs(); return shell("cp " + f.file + " peer.copy && sync peer.copy") }})
		removeOutputs()
		Notef(t, "%s: %.2f of the tools, %.2f of cp; %.0f ms with SHA256SUMS", f.format, medians[0]/medians[1], medians[0]/medians[2],
			MeasureMilliseconds(func() { measurePeakMemory(t, image(f.format)) }))
		worst = max(worst, medians[0]/medians[2])
	}
	Notef(t, "peak memory %d MiB", peakKiB>>10)
	ReportRatio(t, worst)
}

// TestBenchSize reports a control plane's ISO against its limit.
func TestBenchSize(t *testing.T) {
	const limit = 350
	image, directory := newImageCommand(t)
	measurePeakMemory(t, image("iso"))
	size := float64(testutil.Must(os.Stat(filepath.Join(directory, "boot.iso"))).Size()) / layout.MiB
	Notef(t, "a control plane's ISO has %.0f MiB, of %d allowed", size, limit)
	ReportRatio(t, size/limit)
}
