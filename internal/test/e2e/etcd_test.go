//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/nspawn"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

var (
	etcdBootstrapPattern = testutil.EventPattern(console.EtcdBootstrapping)
	etcdServingPattern   = testutil.EventPattern(console.EtcdServing)
	// etcdJoinPattern matches a join and a later promotion, across lines.
	etcdJoinPattern = "(?s)" + testutil.EventPattern(console.EtcdJoining) + ".*" + etcdServingPattern
)

// countEvents returns the number of lines with the given code on the console of m.
func countEvents(m *nspawn.Machine, code console.Code) int {
	return len(regexp.MustCompile(testutil.EventPattern(code)).FindAllString(m.Console(), -1))
}

// formatTopology returns a cluster file with the nodes cp1..., e1... and w1, after the given settings.
func formatTopology(controlPlanes, dedicated int, settings string) string {
	text := "name: etcd\nkubernetes: 1.37.2\nnetwork: {nodes: 192.0.2.0/24, gateway: 192.0.2.1}\n" + settings + "\nnodes:\n"
	addNodes := func(prefix, role string, count, first int) {
		for i := 1; i <= count; i++ {
			text += fmt.Sprintf("  - {name: %s%d, role: %s, address: 192.0.2.%d/24, mac: '52:54:00:00:00:%[4]d'}\n", prefix, i, role, first+i)
		}
	}
	addNodes("cp", cluster.RoleControlPlane, controlPlanes, 10)
	addNodes("e", cluster.RoleEtcd, dedicated, 30)
	addNodes("w", cluster.RoleWorker, 1, 20)
	return text
}

// TestBootOrder starts machines one by one, each once the one before is waiting. Then it kills the
// first control plane, after which the worker must still run a new pod.
func TestBootOrder(t *testing.T) {
	for _, test := range []struct {
		name                     string
		controlPlanes, dedicated int
		byRole                   bool
		settings, order          string
	}{
		{"ThreeStacked", 3, 0, false, "", "w1 cp1 cp3 cp2"},
		{"FiveStackedByRole", 5, 0, true, "endpoint: 192.0.2.1:6443", "cp4 cp2 w1 cp5 cp3 cp1"},
		{"ThreeDedicatedByRole", 2, 3, true, "vip: 192.0.2.10", "w1 cp2 e3 cp1 e1 e2"},
		{"FiveDedicated", 2, 5, false, "", "e5 e4 e3 e2 e1 w1 cp1 cp2"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newContainers(t, formatTopology(test.controlPlanes, test.dedicated, test.settings))
			c.Net.Forward(c.Segment.Listen("192.0.2.1:6443"), c.Segment.Dial, c.APIServers)
			machines, members := map[string]*nspawn.Machine{}, len(c.Spec.ListEtcdMembers())
			for name := range strings.FieldsSeq(test.order) {
				m := c.AddContainer(name)
				isMember := name[0] == 'e' || name[0] == 'c' && test.dedicated == 0
				if role, ok := map[byte]string{'c': cluster.RoleControlPlane, 'e': cluster.RoleEtcd}[name[0]]; ok && test.byRole {
					m.Config = filepath.Join(c.Out, "roles", role, filepath.Base(m.Config))
				}
				m.Start()
				if machines[name] = m; isMember {
					c.Expect(m, testutil.EventPattern(console.EtcdWaitingForPeers)+"|"+etcdBootstrapPattern)
				} else {
					c.Expect(m, `kubekiln: `)
				}
			}
			c.RunKubekiln("wait", c.File)
			c.waitForVoters(members)

			nspawn.PowerOff(machines["cp1"])
			c.WaitPods()
		})
	}
}

// TestGrowAndShrink scales one control plane to three. The first keeps its config, which lists only
// itself, while it loses its data directory and then its entire disk. Then the third and the first are removed.
func TestGrowAndShrink(t *testing.T) {
	c := newContainers(t, formatTopology(1, 0, ""))
	first := c.Boot("cp1")
	c.WaitReady(1)
	c.pinConfig(first)
	writes := startWriter(c)
	writes.waitForProgress("with one member")
	if out, err := c.NewCommand("etcd", "remove", c.File, "cp1").CombinedOutput(); err == nil || !strings.Contains(string(out), "only etcd member") {
		t.Fatalf("removing the only member: %v: %s", err, out)
	}

	three := formatTopology(3, 0, "")
	c.WriteClusterFile(three)
	c.Build()
	c.Boot("cp2")
	third := c.Boot("cp3")
	c.waitForVoters(3)
	writes.waitForProgress("with three members")
	c.WaitReady(3)
	if labelled := c.RunKubectl("get", "nodes", "--selector", "node-role.kubernetes.io/control-plane", "--output", "name"); strings.Count(labelled, "node/") != 3 {
		t.Errorf("only these have the control plane's label:\n%s", labelled)
	}

	for i, erase := range []func(){func() { c.Must(os.RemoveAll(first.Path("/var/lib/etcd"))) }, first.WipeDisk} {
		nspawn.PowerOff(first)
		erase()
		first.Start()
		c.Expect(first, fmt.Sprintf(`(%s.*){%d}`, etcdJoinPattern, i+1))
		c.waitForVoters(3)
	}
	if count := countEvents(first, console.EtcdBootstrapping); count != 1 {
		t.Fatalf("cp1 bootstrapped %d clusters, expected 1", count)
	}
	writes.waitForProgress("after cp1 rejoined")

	// cp1's rule files do not list cp3, so it has an admission to revoke.
	isThirdAdmitted := func() bool {
		return strings.Contains(first.Run("cat /var/lib/kubekiln/etcd-admitted; nft list table inet kubekiln"), "192.0.2.13")
	}
	if !isThirdAdmitted() {
		t.Fatal("cp1 has not admitted cp3")
	}
	c.WaitUntil("the removal of cp3", c.newCommandCheck("etcd", "remove", c.File, "cp3"))
	c.Expect(third, testutil.EventPattern(console.EtcdRemoved))
	c.WaitUntil("cp1 to revoke the admission of cp3", func() error {
		if isThirdAdmitted() {
			return errors.New("cp3 is still admitted")
		}
		return nil
	})
	nspawn.PowerOff(third)
	writes.waitForProgress("with two members")

	c.WriteClusterFile(regexp.MustCompile(`.*name: cp[13],.*\n`).ReplaceAllString(three, ""))
	if table := c.RunKubekiln("etcd", "members", c.File); strings.Count(table, "not in the cluster file") != 1 {
		t.Errorf("cp1 is not marked:\n%s", table)
	}
	c.WaitUntil("the removal of cp1", c.newCommandCheck("etcd", "remove", c.File, "cp1"))
	nspawn.PowerOff(first)
	c.waitForVoters(1)
	writes.waitForProgress("with cp2 alone")
	writes.verifyWrites()
	if pods := c.RunKubectl("get", "pods", "--namespace", "kube-system"); strings.Contains(pods, "tunnel") {
		t.Errorf("a tunnel pod was not deleted:\n%s", pods)
	}
}

// pinConfig makes a machine keep its current config through later builds.
func (c *containerCluster) pinConfig(m *nspawn.Machine) {
	config, err := os.ReadFile(m.Config)
	c.Must(err)
	m.Config = filepath.Join(c.t.TempDir(), filepath.Base(m.Config))
	c.Must(os.WriteFile(m.Config, config, 0o600))
}

// TestSecondCluster re-images a member from an outdated config while the other members are off.
func TestSecondCluster(t *testing.T) {
	c := newContainers(t, formatTopology(1, 1, ""))
	first := c.Boot("e1")
	c.Expect(first, etcdServingPattern)
	c.pinConfig(first)
	c.WriteClusterFile(formatTopology(1, 3, ""))
	c.Build()
	others := []*nspawn.Machine{c.Boot("e2"), c.Boot("e3")}
	for _, m := range others {
		c.Expect(m, etcdServingPattern)
	}

	nspawn.PowerOff(others...)
	first.WipeDisk()
	first.Start()
	c.Expect(first, `(?s)(`+etcdBootstrapPattern+`.*`+etcdServingPattern+`.*){2}`)
	for _, m := range others {
		m.Start()
	}
	c.Expect(first, testutil.EventPattern(console.EtcdFenced))
	c.WaitUntil("etcd to stop on e1", func() error {
		return first.Command("sh", "-c", `test "$(systemctl show --property MainPID --value etcd.service)" = 0`).Run()
	})

	first.Run("rm -r /var/lib/etcd/member")
	c.Expect(first, etcdJoinPattern)
}

// TestGrowOnDedicatedEtcd adds a control plane that the running etcd node's config does not list.
func TestGrowOnDedicatedEtcd(t *testing.T) {
	c := newContainers(t, formatTopology(1, 1, ""))
	c.Expect(c.Boot("e1"), etcdServingPattern)
	c.WriteClusterFile(formatTopology(2, 1, ""))
	c.Build()
	c.Expect(c.Boot("cp2"), testutil.EventPattern(console.AddonsApplied))
}

func (c *containerCluster) newCommandCheck(args ...string) func() error {
	return func() error {
		if out, err := c.NewCommand(args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
}

// TestRestore restores a cluster on wiped machines, from a scheduled upload and from a local file.
func TestRestore(t *testing.T) {
	c := newContainers(t, formatTopology(3, 0, "controlPlane: {etcd: {snapshots: {every: 1m, keep: 2, uploadURL: 'http://192.0.2.1/backups/'}}}"))
	var uploaded atomic.Pointer[[]byte]
	store := http.NewServeMux()
	store.HandleFunc("PUT /backups/{name}", func(_ http.ResponseWriter, r *http.Request) {
		if data, err := io.ReadAll(r.Body); err == nil && strings.HasPrefix(r.PathValue("name"), "etcd-cp") {
			uploaded.Store(&data)
		}
	})
	store.HandleFunc("GET /latest.db", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(*uploaded.Load()) })
	go http.Serve(c.Segment.Listen("192.0.2.1:80"), store) //nolint:errcheck // It ends with the test.

	machines := []*nspawn.Machine{c.Boot("cp1"), c.Boot("cp2"), c.Boot("cp3"), c.Boot("w1")}
	c.WaitReady(4)
	c.RunKubectl("create", "secret", "generic", "canary", "--from-literal", "word=first")
	uploaded.Store(nil)
	c.WaitUntil("a scheduled snapshot with the Secret", func() error {
		if data := uploaded.Load(); data == nil || !strings.Contains(string(*data), "/secrets/default/canary") {
			return io.EOF
		}
		return nil
	})

	requestRestore := func(source string, date time.Time) {
		c.WriteClusterFile(formatTopology(3, 0, fmt.Sprintf("controlPlane: {etcd: {snapshots: {every: 0s}, restoreFrom: '%s', restoreDate: %s}}",
			source, date.Format(time.DateOnly))))
		c.Build()
	}
	restoreCluster := func(source, expected string, blank []*nspawn.Machine) {
		requestRestore(source, time.Now())
		for _, m := range blank {
			m.WipeDisk()
		}
		for _, m := range blank {
			m.Start()
		}
		c.waitForVoters(3)
		if actual := c.RunKubectl("get", "secret", "canary", "--output", "go-template={{.data.word | base64decode}}"); actual != expected {
			t.Fatalf("after the restore from %s the Secret contains %q, expected %q", source, actual, expected)
		}
		c.WaitPods()
	}

	machines[0].WipeDisk()
	machines[1].WipeDisk()
	machines[0].Start()
	c.Expect(machines[0], testutil.EventPattern(console.EtcdWaitingToJoin, "cp3 (192.0.2.13)"))

	// An expired request neither restores its snapshot nor starts an empty cluster.
	requestRestore("http://192.0.2.1/latest.db", time.Now().AddDate(0, -1, 0))
	for _, m := range machines[:3] {
		m.WipeDisk()
	}
	for _, m := range machines[:3] {
		m.Start()
	}
	for _, m := range machines[:3] {
		c.Expect(m, testutil.EventPattern(console.EtcdRestoreExpired))
	}

	// The worker keeps running, and must resynchronize with the restored state.
	restoreCluster("http://192.0.2.1/latest.db", "first", machines[:3])

	c.RunKubectl("patch", "secret", "canary", "--patch", `{"stringData": {"word": "second"}}`)
	c.Logf("%s", c.RunKubekiln("etcd", "snapshot", c.File, "--out", "saved.db"))
	if info, err := os.Stat(filepath.Join(c.Dir, "saved.db")); err != nil || info.Mode() != 0o600 {
		t.Fatalf("the snapshot is %v: %v", info, err)
	}
	c.RunKubectl("patch", "secret", "canary", "--patch", `{"stringData": {"word": "third"}}`)
	restoreCluster("saved.db", "second", machines)
	c.RunSmokeTest()
}
