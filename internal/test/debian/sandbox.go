//go:build linux

package debian

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// WrittenFiles describes the files that a script wrote under /etc, /opt, /var and /home. It maps the path of a file to
// its mode, owner and content, and that of a link to its target.
type WrittenFiles map[string]string

// sandboxScript takes the root, a work directory and the script. /proc is read-only and /sys is absent,
// so that the script cannot change the host's kernel.
const sandboxScript = `set -e
cd "$2"
mount -t tmpfs tmpfs layers
mkdir -m 755 layers/upper layers/work layers/root
mount -t overlay overlay -o "lowerdir=$1,upperdir=layers/upper,workdir=layers/work" layers/root
mount -t proc -o ro proc layers/root/proc
mount -t tmpfs tmpfs layers/root/dev
cp -a /dev/null /dev/zero /dev/random /dev/urandom layers/root/dev
mount --bind -o ro in layers/root/mnt
ip link set lo up
umask 022
env -i PATH=/usr/local/sbin:/usr/sbin:/usr/bin LANG=C.UTF-8 SYSTEMD_OFFLINE=1 \
  setpriv --bounding-set=-sys_module,-sys_time,-sys_boot,-mknod chroot layers/root sh -ec "$3" 2>&1
tar -c --numeric-owner --ignore-failed-read -f written.tar -C layers/upper etc opt var home 2>/dev/null`

// RunInSandbox runs a shell script as root in a temporary copy of the server that has not booted and has only
// a loopback network. The inputs are mounted at /mnt. It returns the script's output, and fails the test if the
// script fails.
func RunInSandbox(t testing.TB, inputs map[string][]byte, script string) (string, WrittenFiles) {
	t.Helper()
	workDir := t.TempDir()
	errs := []error{os.Mkdir(filepath.Join(workDir, "in"), 0o755), os.Mkdir(filepath.Join(workDir, "layers"), 0o755)}
	for name, content := range inputs {
		errs = append(errs, os.WriteFile(filepath.Join(workDir, "in", name), content, 0o644))
	}
	testutil.NoError(t, errors.Join(errs...))
	output := binaries.Run(t, "unshare", "--mount", "--net", "--uts", "--pid", "--fork", "--kill-child",
		"sh", "-c", sandboxScript, "sh", Root(t), workDir, script)
	written, err := readWrittenFiles(filepath.Join(workDir, "written.tar"))
	testutil.NoError(t, err)
	return output, written
}

// DescribeFile returns a regular file's entry in WrittenFiles.
func DescribeFile(mode int64, uid, gid int, content []byte) string {
	return fmt.Sprintf("%04o %d:%d %q", mode, uid, gid, content)
}

// DescribeLink returns a link's entry in WrittenFiles.
func DescribeLink(target string) string { return "-> " + target }

func readWrittenFiles(archive string) (WrittenFiles, error) {
	f, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	written, members := WrittenFiles{}, tar.NewReader(f)
	for {
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			return written, nil
		} else if err != nil {
			return nil, err
		}
		switch path := "/" + strings.TrimPrefix(h.Name, "./"); h.Typeflag {
		case tar.TypeSymlink:
			written[path] = DescribeLink(h.Linkname)
		case tar.TypeReg:
			content, err := io.ReadAll(members)
			if err != nil {
				return nil, err
			}
			written[path] = DescribeFile(h.Mode, h.Uid, h.Gid, content)
		}
	}
}

// ApplyIgnition is a script for RunInSandbox that runs Ignition on the input config.ign.
const ApplyIgnition = `
for stage in fetch files; do
  IGNITION_CONFIG_FILE=/mnt/config.ign ` + Ignition + ` --platform file --root / --stage $stage --log-to-stdout
done
`

// ApplyCloudInit is a script for RunInSandbox that runs cloud-init's first-boot stages, with the inputs as its seed.
const ApplyCloudInit = `
mkdir -p /var/lib/cloud/seed
cp -r /mnt /var/lib/cloud/seed/nocloud
echo '{growpart: {mode: "off"}, resize_rootfs: false, locale: false}' >/etc/cloud/cloud.cfg.d/99_sandbox.cfg
cloud-init init --local
cloud-init init
cloud-init modules --mode config
cloud-init modules --mode final
`
