//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/upstream"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/release"
)

// The lab has one sandbox image and one CoreDNS, whatever the release.
const versionCluster = `
name: versions
kubernetes: %s
artifacts: {directory: %s}
images: {names: {pause: "pause:3.10.2", coredns: "coredns:v1.14.7"}}
controlPlane: {scheduler: {topolvm: true}}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
`

// TestVersions runs each supported release's own binaries with the generated flags and files.
func TestVersions(t *testing.T) {
	for _, v := range cluster.Releases {
		t.Run(v.String(), func(t *testing.T) {
			dir := ensureReleaseDir(t, v)
			t.Run("tables", func(t *testing.T) { checkTables(t, dir, v.Minor) })
			t.Run("boot", func(t *testing.T) {
				c := newContainers(t, fmt.Sprintf(versionCluster, v, dir))
				cp1, worker := c.AddContainer("cp1"), c.AddContainer("roles/worker")
				cp1.BinaryDir, worker.BinaryDir = dir, dir
				cp1.Start()
				worker.Start()
				for _, node := range c.WaitReady(2) {
					if actual := node.Status.NodeInfo.KubeletVersion; actual != "v"+v.String() {
						t.Errorf("%s runs %s", node.Name, actual)
					}
				}
				c.WaitPods()
				c.WaitUntil("kube-proxy's rules", func() error {
					return worker.Command("sh", "-c", "nft list table ip kube-proxy | grep -q 10.96.0.1").Run()
				})
				if actual := c.RunKubectl("get", "--raw", "/version"); !strings.Contains(actual, `"v`+v.String()+`"`) {
					t.Errorf("the API server is %s", actual)
				}
				cp1.Run("for unit in etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy; do systemctl is-active $unit; done")
				if decodingError := regexp.MustCompile(`.*(unknown field|strict decoding).*`).FindString(cp1.Journal() + worker.Journal()); decodingError != "" {
					t.Error(decodingError)
				}
			})
		})
	}
}

// ensureReleaseDir returns the directory of a release's binaries, building those that are missing.
func ensureReleaseDir(t *testing.T, v cluster.Version) string {
	if dir := binaries.Dir(t); filepath.Base(dir) == "v"+v.String()+"-amd64" {
		return dir
	}
	set, err := release.Resolve(&cluster.Cluster{Kubernetes: v}, release.Pins{})
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(binaries.Run(t, filepath.Join(binaries.RepositoryRoot(t), "testdata", "lab", "release.sh"), v.String(), set.Versions.Etcd))
}

// checkTables compares the validation tables of a release with the output of its binaries.
func checkTables(t *testing.T, dir string, minor int) {
	runBinary := func(binary string, args ...string) string {
		// Some fail after printing their help, and all do on an unknown flag.
		out, _ := exec.Command(filepath.Join(dir, binary), args...).CombinedOutput()
		return string(out)
	}
	for _, binary := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "etcd"} {
		tableNames, help := upstream.Flags(binary).ListNames(minor), runBinary(binary, "--help")
		listed := findSubmatches(`(?m)^ {2,6}(?:-\w, )?--([\w-]+)`, help)
		if len(listed) < 20 {
			t.Fatalf("%s --help printed:\n%s", binary, help)
		}
		for _, flag := range slices.Concat(listed, tableNames, slices.Collect(maps.Keys(cluster.RemovedFlagHints[binary]))) {
			isKnown := slices.Contains(tableNames, flag)
			if isKnown == slices.Contains(listed, flag) || flag == "help" || flag == "version" {
				continue
			}
			// Help omits deprecated flags, and etcd's lists some that were removed, so query the flag parser.
			response := runBinary(binary, "--"+flag+"=0", "--version")
			if accepted := !strings.Contains(response, "unknown flag") && !strings.Contains(response, "not defined: -"); accepted != isKnown {
				t.Errorf("%s accepts --%s: %v, expected %v from the table", binary, flag, accepted, isKnown)
			}
		}
	}
	help := runBinary("kube-apiserver", "--help")
	plugins := strings.Split(findSubmatches(`list of admission plugins: ([\w, ]+)`, help)[0], ", ")
	if tableNames := upstream.AdmissionPlugins().ListNames(minor); !slices.Equal(tableNames, slices.Sorted(slices.Values(plugins))) {
		t.Errorf("the admission plugins are %v, and the table has %v", plugins, tableNames)
	}
	for _, gate := range findSubmatches(`kube:(\w+)=true\|false`, help) {
		if kind, _ := upstream.FeatureGates().LookupKind(gate, minor); kind == "" {
			t.Errorf("the feature gate %s is missing from the table", gate)
		}
	}
}

// findSubmatches returns the first group of each match.
func findSubmatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}
