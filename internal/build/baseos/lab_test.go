//go:build lab

package baseos

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// userVariable marks the copy of a test that runs as an unprivileged user.
const userVariable = "KUBEKILN_TEST_AS_USER"

func TestUnprivilegedUserBuildsRootOwnedVerityFilesystem(t *testing.T) {
	if os.Geteuid() == 0 && os.Getenv(userVariable) == "" {
		// Execute through /proc, since that user may not have access to the directory of the test binary.
		binaries.Run(t, "sh", "-c", `exec setpriv --reuid=65534 --regid=65534 --clear-groups env "$1=1" TMPDIR=/tmp /proc/self/fd/3 -test.run "$2" 3<"$3" >&2`,
			"sh", userVariable, t.Name(), os.Args[0])
		return
	}
	dir := t.TempDir()
	binaries.Run(t, "sh", "-ec", `cd "$1"; mkdir -p tree/etc; tar --owner=0 --group=42 --numeric-owner -C tree -cf root.tar .`, "sh", dir)
	testutil.NoError(t, createRootImage(t.Context(), dir, "root.tar"))
	image := filepath.Join(dir, slot.FileDebian)
	if listing := binaries.Run(t, "unsquashfs", "-lln", image); !regexp.MustCompile(`drwxr-xr-x 0/0 .*root\n.* 0/42 .*/etc\n`).MatchString(listing) {
		t.Errorf("unexpected owners or modes in the image:\n%s", listing)
	}
	v, err := appendVerityTree(t.Context(), dir, slot.FileDebian)
	testutil.NoError(t, err)
	binaries.Run(t, "/usr/sbin/veritysetup", "verify", "--no-superblock", "--salt=-", "--data-blocks", strconv.FormatInt(v.DataBlocks, 10),
		"--hash-offset", strconv.FormatInt(v.DataBlocks*4096, 10), image, image, v.RootHash)
}
