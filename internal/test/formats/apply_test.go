//go:build lab

package formats

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/gzip"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/debian"
	"github.com/kubekiln/kubekiln/internal/test/sample"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

// buildMachines returns the machines of a cluster keyed by output directory.
func buildMachines(t *testing.T) map[string]*machine.Machine {
	file := filepath.Join(t.TempDir(), "cluster.yaml")
	text := `name: lab
kubernetes: 1.37.2
vip: 192.0.2.10
artifacts: {directory: ` + binaries.BuildCommands(t) + `}
network: {gateway: 192.0.2.1, nameservers: 192.0.2.1}
machine: {os: debian, timeServers: 192.0.2.1, proxy: {https: "http://me:p%25$ss@192.0.2.2:3128"}}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: cp2, role: control-plane, address: 192.0.2.12/24}
  - {name: cp3, role: control-plane, address: 192.0.2.13/24}
`
	testutil.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	p := testutil.Must(project.Open(file, "", time.Now()))
	all := map[string]*machine.Machine{}
	for _, target := range p.Targets() {
		all[target.Dir()] = testutil.Must(p.GenerateMachine(target))
	}
	return all
}

// provisionerFiles matches the state files that the provisioners and useradd create.
var provisionerFiles = regexp.MustCompile(`^/(home/|var/(lib/cloud|log|cache)/|etc/(hostname|cloud/|ssh/ssh_host|sudoers.d/90-cloud|` +
	`systemd/network/10-cloud-init|systemd/system-preset/20-ignition|\.|(passwd|group|g?shadow|sub[ug]id)-?$))`)

// listExpectedFiles returns the files and links that provisioning m must create.
func listExpectedFiles(m *machine.Machine) debian.WrittenFiles {
	expected := debian.WrittenFiles{}
	for _, f := range m.Files {
		expected[f.Path] = debian.DescribeFile(int64(f.Mode), f.Owner.UID, f.Owner.GID, f.Content)
	}
	for _, u := range m.Units {
		if file := path.Join(machine.UnitDir, u.Name); u.Masked {
			expected[file] = debian.DescribeLink(machine.MaskTarget)
		} else if u.Content != "" {
			expected[file] = debian.DescribeFile(0o644, 0, 0, []byte(u.Content))
		}
	}
	for _, l := range testutil.Must(m.Links()) {
		expected[l.Path] = debian.DescribeLink(l.Target)
	}
	return expected
}

func assertProvisioned(t *testing.T, format string, m *machine.Machine, actual debian.WrittenFiles) {
	t.Helper()
	expected := listExpectedFiles(m)
	for _, file := range slices.Sorted(maps.Keys(expected)) {
		if actual[file] != expected[file] {
			t.Errorf("%s wrote %s\n%.300s\nexpected\n%.300s", format, file, actual[file], expected[file])
		}
	}
	for file := range actual {
		if expected[file] == "" && !provisionerFiles.MatchString(file) {
			t.Errorf("%s wrote unexpected file %s", format, file)
		}
	}
	for _, u := range m.Users {
		keys := actual["/home/"+u.Name+"/.ssh/authorized_keys"] + actual["/home/"+u.Name+"/.ssh/authorized_keys.d/ignition"]
		if !strings.Contains(keys, u.SSHKeys[0]) {
			t.Errorf("%s: user %s has SSH keys %s, expected %s", format, u.Name, keys, u.SSHKeys[0])
		}
	}
}

func listSeedFiles(s cloudinit.Seed) map[string][]byte {
	files := map[string][]byte{"user-data": s.UserData, "meta-data": s.MetaData}
	if s.NetworkConfig != nil {
		files["network-config"] = s.NetworkConfig
	}
	return files
}

// createConflictingFiles creates a file and a symlink at paths that the sample machine overwrites.
const createConflictingFiles = "mkdir /etc/sample; echo old >/etc/sample/01; ln -s /etc/issue /etc/sample/02\n"

func TestBothFormatsWriteTheSameFiles(t *testing.T) {
	all := buildMachines(t)
	all["sample"] = sample.NewMachine()
	for _, name := range []string{"sample", "nodes/cp1", "roles/worker"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := all[name]
			config, seed := testutil.Must(ignition.Render(m)), testutil.Must(cloudinit.Render(m))
			setupScript := ""
			if name == "sample" {
				setupScript = createConflictingFiles
				config = testutil.Must(ignition.Wrap(gzip.Compress(config)))
				seed.UserData = cloudinit.Wrap(gzip.Compress(seed.UserData))
			}
			_, actual := debian.RunInSandbox(t, map[string][]byte{"config.ign": config}, setupScript+debian.ApplyIgnition)
			assertProvisioned(t, "Ignition", m, actual)
			_, actual = debian.RunInSandbox(t, listSeedFiles(seed), setupScript+debian.ApplyCloudInit)
			assertProvisioned(t, "cloud-init", m, actual)
		})
	}
}
