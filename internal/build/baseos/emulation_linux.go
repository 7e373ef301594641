package baseos

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
)

// emulators maps each architecture to the binfmt_misc entry in Debian's QEMU packages.
var emulators = map[string]string{"amd64": "qemu-x86_64", "arm64": "qemu-aarch64"}

// configureEmulation modifies cmd so that mmdebstrap can run binaries for a foreign arch if QEMU is installed but not registered
// with the kernel. Since Linux 6.7 a user namespace can have private binfmt_misc entries, so the host is not modified.
func configureEmulation(cmd *exec.Cmd, arch string) {
	const entries = "/proc/sys/fs/binfmt_misc"
	entry := "/usr/lib/binfmt.d/" + emulators[arch] + ".conf"
	_, registrationErr := os.Stat(entries + "/" + emulators[arch])
	if _, entryErr := os.Stat(entry); arch == runtime.GOARCH || registrationErr == nil || entryErr != nil {
		return
	}
	const script = `mount -t binfmt_misc binfmt_misc "$1" && cat "$2" >"$1/register" && shift 2 && exec "$@"`
	cmd.Args = slices.Concat([]string{unsharePath, "--mount", "sh", "-c", script, "sh", entries, entry,
		cmd.Path, "--mode=unshare", "--skip=check/qemu"}, cmd.Args[1:])
	cmd.Path = unsharePath
	if os.Geteuid() != 0 {
		cmd.Args = slices.Insert(cmd.Args, 1, "--map-root-user", "--map-auto")
		return
	}
	identityMap := []syscall.SysProcIDMap{{Size: 1 << 16}}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, UidMappings: identityMap, GidMappings: identityMap, GidMappingsEnableSetgroups: true,
	}
}
