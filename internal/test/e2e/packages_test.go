//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
)

// quickStartScript is what a new user runs, with a base at /mnt/base.tar.
const quickStartScript = `
mkdir /tmp/first && cd /tmp/first
export HOME=/tmp
kubekiln --version
kubekiln init
kubekiln build cluster.yaml
kubekiln image cluster.yaml --all --format qcow2,seed --base /mnt/base.tar --checksums=false
test -s out/roles/worker/disk.qcow2 -a -s out/roles/worker/seed.iso -a -s out/nodes/*/config.ign
`

// TestPackages installs kubekiln in both ways on a Debian that has neither the checkout nor a network.
func TestPackages(t *testing.T) {
	c := newCluster(t, "name: a\nkubernetes: 1.37.2\nnodes: [{name: cp1, role: control-plane, address: 192.0.2.11}]")
	c.RunKubekiln("base", c.File, "--out", "base.tar")
	read := func(path ...string) []byte {
		data, err := os.ReadFile(filepath.Join(path...))
		c.Must(err)
		return data
	}
	withEnv := func(cmd *exec.Cmd, env ...string) *exec.Cmd {
		cmd.Env = append(cmd.Env, env...)
		return cmd
	}
	base, root := read(c.Dir, "base.tar"), binaries.RepositoryRoot(t)

	dist := func() string {
		return c.runCommand(withEnv(c.newProcess(filepath.Join(root, ".ci", "dist")), "DIST="+c.Dir, "TARGETS=linux/amd64", "VERSION=v1.2.3"))
	}
	if first, second := dist(), dist(); first != second {
		t.Errorf("two runs printed\n%s\nand\n%s", first, second)
	}
	output, _ := debian.RunInSandbox(t, map[string][]byte{"base.tar": base, "kubekiln.deb": read(c.Dir, "kubekiln_1.2.3_amd64.deb")},
		"dpkg -i /mnt/kubekiln.deb; dpkg -L kubekiln"+quickStartScript)
	for _, expected := range []string{"version v1.2.3", "man1/kubekiln-build.1.gz", "completions/kubekiln", "linux_arm64/kubekiln-node"} {
		if !strings.Contains(output, expected) {
			t.Errorf("%s is missing from\n%s", expected, output)
		}
	}

	// go install takes the checkout's last commit, not its uncommitted changes.
	const module = "github.com/kubekiln/kubekiln"
	commit := strings.TrimSpace(binaries.Run(t, "git", "-C", root, "rev-parse", "HEAD"))
	c.runCommand(withEnv(c.newProcess("go", "install", module+"/cmd/...@"+commit), "GOBIN="+c.Dir, "GOPRIVATE=github.com/kubekiln",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+root+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module))
	debian.RunInSandbox(t, map[string][]byte{"base.tar": base, "kubekiln": read(c.Dir, "kubekiln"), "kubekiln-node": read(c.Dir, "kubekiln-node")},
		"install -t /usr/local/sbin /mnt/kubekiln /mnt/kubekiln-node"+quickStartScript)
}
