package cloudinit

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/kubekiln/kubekiln/internal/lib/gzip"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const mimeHeader = "MIME-Version: 1.0\nContent-Type: application/x-gzip\nContent-Transfer-Encoding: base64\n\n"

// Wrap returns gzipped user data as a MIME message, for platforms that accept only text.
func Wrap(gzipped []byte) []byte {
	return append(base64.StdEncoding.AppendEncode([]byte(mimeHeader), gzipped), '\n')
}

// unwrapUserData reverses Wrap and gzip compression, where present.
func unwrapUserData(data []byte) (_ []byte, err error) {
	if body, ok := bytes.CutPrefix(data, []byte(mimeHeader)); ok {
		if data, err = base64.StdEncoding.AppendDecode(nil, body); err != nil {
			return nil, err
		}
	}
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return gzip.Decompress(data)
	}
	return data, nil
}

const fetchScriptHeader = "set -e\nexport CLOUD_CFG=/run/kubekiln-user-data"

// fetchConfigCommand takes a URL and a SHA-256 as arguments. cloud-init's #include verifies no hash, so this command
// downloads and verifies the user data, and then runs cloud-init's modules on it. The last module rewrites the calling
// script, so the command uses exec and never returns to that script.
var fetchConfigCommand = command{"exec", "sh", "-c", fetchScriptHeader + `
printable_url=$(echo "${1%%\?*}" | sed "s|//[^/]*@|//|")
install -m 600 /dev/null $CLOUD_CFG
until curl -fsSL --speed-time 60 -o $CLOUD_CFG -- "$1" && {
  echo "$2  $CLOUD_CFG" | sha256sum -c --status ||
    ! echo "kubekiln: checksum mismatch: $printable_url, expected SHA-256 $2 [` + string(console.UserDataChecksumMismatch) + `]" >&2
}; do sleep 5; done
for module in bootcmd write_files users_groups runcmd; do
  cloud-init single --name $module --frequency always
done
rm $CLOUD_CFG
exec sh /var/lib/cloud/instance/scripts/runcmd
`, "sh"}

// isFetchConfig reports whether c is fetchConfigCommand with its two arguments. It compares only the start of the script, whose
// messages differ between releases.
func (c command) isFetchConfig() bool {
	const scriptIndex = 3
	return len(c) == len(fetchConfigCommand)+2 && slices.Equal(c[:scriptIndex], fetchConfigCommand[:scriptIndex]) &&
		strings.HasPrefix(c[scriptIndex], fetchScriptHeader)
}

// RenderPointer returns user data that downloads userData from an HTTP or HTTPS url, verifies its hash and applies it.
// hostname is the machine's hostname, or empty for a role.
func RenderPointer(url, hostname string, userData []byte) ([]byte, error) {
	c := newHostConfig(hostname)
	c.Commands = []command{fetchConfigCommand.withArgs(url, fmt.Sprintf("%x", sha256.Sum256(userData)))}
	return marshalDocument(cloudConfigHeader, c)
}
