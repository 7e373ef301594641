//go:build lab || e2e

package etcdmember

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

// supervisorScript emulates the two systemd units: it runs kubekiln-node, and restarts etcd whenever its environment file exists.
const supervisorScript = `
mount -t tmpfs tmpfs /run && mount --bind state /var/lib || exit
kubekiln-node etcd --plan plan.json 2>> console &
while :; do
	until [ -e "$ENV_FILE" ]; do sleep 0.2; done
	env $(cat "$ENV_FILE") etcd --name "$NAME" --data-dir data --max-learners 8 \
		--listen-client-urls "$CLIENT" --advertise-client-urls "$CLIENT" \
		--listen-peer-urls "$PEER" --initial-advertise-peer-urls "$PEER" \
		--client-cert-auth --trusted-ca-file etcd/ca.crt --cert-file etcd/server.crt --key-file etcd/server.key \
		--peer-client-cert-auth --peer-trusted-ca-file etcd/ca.crt --peer-cert-file etcd/peer.crt --peer-key-file etcd/peer.key \
		--heartbeat-interval 100 --election-timeout 600 --unsafe-no-fsync --log-level warn 2>> etcd.log &
	echo $! > /run/etcd.pid
	wait $!
	sleep 2
done`

// systemctlScript implements the one systemctl call that kubekiln-node makes.
const systemctlScript = `#!/bin/sh
[ "$*" = "--no-block try-restart etcd.service" ] || exit 1
[ ! -e /run/etcd.pid ] || kill -KILL "$(cat /run/etcd.pid)" || true
`

// fixture is a set of machines that run only kubekiln-node and a real etcd.
type fixture struct {
	*testing.T
	segment  *netns.Segment
	machines []*fixtureMachine
	// listed, restoreFrom and restoreDate are written to the node config of a machine when it starts.
	listed      []config.Member
	restoreFrom string
	restoreDate time.Time
}

type fixtureMachine struct {
	config.Member
	dir     string
	host    *netns.Host
	process *exec.Cmd
	// client connects to the machine's local etcd, regardless of network partitions.
	client etcd.Client
	// config, if set, replaces the fixture's member list in this machine's node config.
	config []config.Member
}

func newFixture(t *testing.T, size int) *fixture {
	text := "name: fixture\nkubernetes: 1.37.2\nnodes:\n"
	for i := range size {
		text += fmt.Sprintf("- {name: m%d, role: control-plane, address: 192.0.2.1%d}\n", i, i)
	}
	c, err := cluster.Parse("fixture.yaml", []byte(text))
	testutil.NoError(t, err)
	secrets, err := pki.NewSecrets(c, time.Now())
	testutil.NoError(t, err)
	f := &fixture{T: t, segment: netns.NewSegment(t)}
	for _, n := range c.ListEtcdMembers() {
		m := &fixtureMachine{Member: config.Member{Name: n.Name, Addresses: n.IPs()}, dir: t.TempDir()}
		testutil.NoError(t, os.Mkdir(filepath.Join(m.dir, "etcd"), 0o700))
		testutil.WriteFile(t, filepath.Join(m.dir, "systemctl"), systemctlScript, 0o700)
		testutil.WriteFile(t, filepath.Join(m.dir, "etcd/ca.crt"), secrets.CA(pki.EtcdCA).Cert, 0o600)
		for _, leaf := range pki.Leaves(c, n) {
			pair, err := secrets.Issue(n.Name, leaf)
			path := filepath.Join(m.dir, leaf.Name)
			testutil.NoError(t, errors.Join(err, os.WriteFile(path+".crt", pair.Cert, 0o600), os.WriteFile(path+".key", pair.Key, 0o600)))
		}
		f.machines, f.listed = append(f.machines, m), append(f.listed, m.Member)
	}
	t.Cleanup(func() {
		for _, m := range f.machines {
			f.killMachines(m)
			if t.Failed() {
				etcdLog := m.readFile("etcd.log")
				t.Logf("console of %s:\n%s\nend of its etcd log:\n%s", m.Name, m.readFile("console"), etcdLog[max(0, len(etcdLog)-3000):])
			}
		}
	})
	return f
}

func (m *fixtureMachine) readFile(name string) string {
	text, _ := os.ReadFile(filepath.Join(m.dir, name))
	return string(text)
}

func (f *fixture) startMachines(machines ...*fixtureMachine) {
	for _, m := range machines {
		if m.process != nil {
			continue
		}
		listed := f.listed
		if m.config != nil {
			listed = m.config
		}
		testutil.NoError(f, os.MkdirAll(filepath.Join(m.dir, "state"), 0o755))
		data, err := json.Marshal(config.Node{
			Version: config.ConfigFormat.Version, Name: m.Name, Credentials: &config.Credentials{Directory: m.dir},
			Etcd: &config.Etcd{Members: listed, DataDir: filepath.Join(m.dir, "data"), RestoreFrom: f.restoreFrom, RestoreDate: f.restoreDate},
		})
		testutil.NoError(f, errors.Join(err, os.WriteFile(filepath.Join(m.dir, "plan.json"), data, 0o600)))
		tlsConfig, err := loadMutualTLSConfig(m.dir, pki.EtcdPeer)
		testutil.NoError(f, err)
		m.host = f.segment.AddHost("02:00:00:00:01:0" + m.Name[1:])
		m.host.AddAddress("eth0", m.Addresses[0].String()+"/24")
		transport := &http.Transport{TLSClientConfig: tlsConfig, DialContext: m.host.Dial, DisableKeepAlives: true}
		m.client = etcd.Client{URL: etcd.FormatURL(m.Addresses[0], config.EtcdClientPort), HTTP: &http.Client{Transport: transport}}

		m.process = m.host.Command("unshare", "--pid", "--kill-child", "--mount", "sh", "-c", supervisorScript)
		m.process.Env = []string{
			"PATH=" + strings.Join([]string{m.dir, binaries.BuildCommands(f), binaries.Dir(f), os.Getenv("PATH")}, ":"),
			"ENV_FILE=" + config.EtcdEnvFile, "NAME=" + m.Name, "CLIENT=" + m.client.URL, "PEER=" + formatPeerURL(m.Member),
		}
		// With a pipe for its output, Wait blocks until all the processes have exited.
		m.process.Dir, m.process.Stdout = m.dir, io.Discard
		testutil.NoError(f, m.process.Start())
	}
}

func (f *fixture) killMachines(machines ...*fixtureMachine) {
	for _, m := range machines {
		if m.process != nil {
			testutil.NoError(f, m.process.Process.Kill())
			_ = m.process.Wait()
			m.host.Remove()
			m.process = nil
		}
	}
}

// wipeDisks erases the entire disk, as re-imaging does. The machine's /var/lib is the directory "state".
func (f *fixture) wipeDisks(machines ...*fixtureMachine) {
	f.emptyDataDirectory(machines...)
	for _, m := range machines {
		testutil.NoError(f, os.RemoveAll(filepath.Join(m.dir, "state")))
	}
}

func (f *fixture) emptyDataDirectory(machines ...*fixtureMachine) {
	f.killMachines(machines...)
	for _, m := range machines {
		testutil.NoError(f, os.RemoveAll(filepath.Join(m.dir, "data")))
	}
}

const callTimeout = 1500 * time.Millisecond

func (m *fixtureMachine) putKey(key string) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	_, err := etcd.Call[struct{}](ctx, m.client, "kv/put", map[string][]byte{"key": []byte(key)})
	return err
}

// listKeys performs a linearizable read, which succeeds only on a serving member.
func (m *fixtureMachine) listKeys() (keys []string, revision int64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	response, err := etcd.Call[struct {
		Header struct {
			Revision int64 `json:",string"`
		}
		KVs []struct{ Key []byte }
	}](ctx, m.client, "kv/range", map[string][]byte{"key": {0}, "range_end": {0}})
	for _, kv := range response.KVs {
		keys = append(keys, string(kv.Key))
	}
	return keys, response.Header.Revision, err
}

func (f *fixture) waitUntil(condition func() error) {
	f.Helper()
	policy := retry.Policy{Backoff: retry.Constant(300 * time.Millisecond), Timeout: 3 * time.Minute}
	testutil.NoError(f, policy.Do(f.Context(), condition))
}

// waitForConvergence waits until each of the machines serves, and they are the only members.
func (f *fixture) waitForConvergence(machines ...*fixtureMachine) {
	f.Helper()
	f.waitUntil(func() error {
		ctx, cancel := context.WithTimeout(f.Context(), 2*callTimeout)
		defer cancel()
		for _, m := range machines {
			members, err := m.client.ListMembers(ctx)
			if err != nil {
				return err
			}
			if len(members) != len(machines) || slices.ContainsFunc(members, func(e etcd.Member) bool { return e.IsLearner }) {
				return fmt.Errorf("%s lists %+v", m.Name, members)
			}
		}
		return nil
	})
}

func (f *fixture) expectEvent(m *fixtureMachine, code console.Code, values ...string) {
	f.Helper()
	pattern := regexp.MustCompile(testutil.EventPattern(code, values...))
	f.waitUntil(func() error {
		if !pattern.MatchString(m.readFile("console")) {
			return fmt.Errorf("the console of %s does not match %q", m.Name, pattern)
		}
		return nil
	})
}

func (f *fixture) expectKeys(expected []string, machines ...*fixtureMachine) (revision int64) {
	f.Helper()
	for _, m := range machines {
		var keys []string
		f.waitUntil(func() (err error) { keys, revision, err = m.listKeys(); return err })
		if !slices.Equal(keys, expected) {
			f.Fatalf("%s serves the keys %q, expected %q", m.Name, keys, expected)
		}
	}
	return revision
}
