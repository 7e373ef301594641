//go:build lab

package etcdmember

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// bootstrapCluster starts the machines as a new cluster that stores the key "canary".
func (f *fixture) bootstrapCluster(machines ...*fixtureMachine) {
	f.startMachines(machines...)
	f.waitForConvergence(machines...)
	f.waitUntil(func() error { return machines[0].putKey("canary") })
}

var canaryKeys = []string{"canary"}

func TestTwoOfThreeWipedThenRestore(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	survivor, lost := f.machines[2], f.machines[:2]
	f.bootstrapCluster(f.machines...)
	before := f.expectKeys(canaryKeys, survivor)

	f.wipeDisks(lost...)
	f.startMachines(lost...)
	for _, m := range lost {
		f.expectEvent(m, console.EtcdWaitingToJoin, "m2 (192.0.2.12)")
		if _, err := os.Stat(filepath.Join(m.dir, "data/member/wal")); err == nil {
			t.Errorf("etcd has started on %s", m.Name)
		}
	}

	f.expectEvent(survivor, console.EtcdWaitingForQuorum, "m0 (192.0.2.10), m1 (192.0.2.11)")

	var snapshot bytes.Buffer
	testutil.NoError(t, survivor.client.WriteSnapshot(t.Context(), &snapshot))
	var size atomic.Int64
	size.Store(int64(snapshot.Len() / 2))
	f.segment.AddAddress(netns.Bridge, "192.0.2.1/24")
	go http.Serve(f.segment.Listen("192.0.2.1:80"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:errcheck // It ends with the test.
		_, _ = w.Write(snapshot.Bytes()[:size.Load()])
	}))
	f.restoreFrom = "http://192.0.2.1/snapshot.db"
	f.restoreDate = time.Now().AddDate(0, 0, -4)
	f.wipeDisks(f.machines...)
	f.startMachines(f.machines...)
	for _, m := range f.machines {
		f.expectEvent(m, console.EtcdRestoreExpired)
	}
	f.killMachines(f.machines...)
	f.restoreDate = time.Now()
	f.startMachines(f.machines...)
	f.expectEvent(f.machines[0], console.EtcdRestoreSnapshotInvalid)
	size.Store(int64(snapshot.Len()))
	f.waitForConvergence(f.machines...)
	if after := f.expectKeys(canaryKeys, f.machines...); after < before+1e9 {
		t.Errorf("the revision changed from %d to %d, expected an increase of at least 1e9", before, after)
	}

	// With an expired request still set, a replaced member joins and does not revert to the snapshot.
	f.restoreDate = time.Now().AddDate(0, 0, -4)
	f.waitUntil(func() error { return survivor.putKey("later") })
	f.wipeDisks(f.machines[0])
	f.startMachines(f.machines[0])
	f.waitForConvergence(f.machines...)
	f.expectKeys([]string{"canary", "later"}, f.machines...)
}

func TestGrowAndShrink(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	all, first, last := f.listed, f.machines[1], f.machines[2]
	f.listed = []config.Member{first.Member}
	f.bootstrapCluster(first)

	f.killMachines(first)
	f.listed = all
	f.startMachines(f.machines[0], last)
	f.expectEvent(f.machines[0], console.EtcdWaitingForPeers, "m1 (192.0.2.11)")
	f.startMachines(first)
	f.waitForConvergence(f.machines...)
	f.expectKeys(canaryKeys, f.machines...)

	f.expectEvent(last, console.EtcdServing)
	status, err := last.client.GetStatus(t.Context())
	testutil.NoError(t, err)
	f.killMachines(last)
	f.waitUntil(func() error { return first.client.RemoveMember(t.Context(), status.Header.MemberID) })
	f.startMachines(last)
	f.expectEvent(last, console.EtcdRemoved)
	f.waitForConvergence(f.machines[:2]...)
}

// growFromOneMember returns a cluster of three whose first machine's config lists only itself.
func growFromOneMember(t *testing.T) (f *fixture, first *fixtureMachine) {
	f = newFixture(t, 3)
	first = f.machines[0]
	first.config = f.listed[:1]
	f.bootstrapCluster(first)
	f.startMachines(f.machines...)
	f.waitForConvergence(f.machines...)
	return f, first
}

func (f *fixture) expectBootstrapCount(m *fixtureMachine, expected int) {
	f.Helper()
	pattern := regexp.MustCompile(testutil.EventPattern(console.EtcdBootstrapping))
	if count := len(pattern.FindAllString(m.readFile("console"), -1)); count != expected {
		f.Fatalf("%s bootstrapped %d clusters, expected %d", m.Name, count, expected)
	}
}

func TestOutdatedConfigRejoins(t *testing.T) {
	t.Parallel()
	f, first := growFromOneMember(t)
	f.waitUntil(func() error {
		if text := first.readFile("state/kubekiln/etcd-history.json"); !strings.Contains(text, `"m1"`) || !strings.Contains(text, `"m2"`) {
			return fmt.Errorf("the history is %q, expected m1 and m2 in it", text)
		}
		return nil
	})

	// The data directory is emptied while no other member is running.
	f.killMachines(f.machines...)
	f.emptyDataDirectory(first)
	f.startMachines(first)
	f.expectEvent(first, console.EtcdUnlistedMember)
	f.startMachines(f.machines...)
	f.waitForConvergence(f.machines...)
	f.expectKeys(canaryKeys, f.machines...)

	// The entire disk is re-imaged, so only the announcements of the others reveal the cluster.
	f.wipeDisks(first)
	f.startMachines(first)
	f.expectKeys(canaryKeys, first)
	f.waitForConvergence(f.machines...)
	f.expectBootstrapCount(first, 1)
}

func TestSecondClusterIsFenced(t *testing.T) {
	t.Parallel()
	f, first := growFromOneMember(t)
	f.expectEvent(f.machines[1], console.EtcdServing)
	f.killMachines(f.machines...)
	f.wipeDisks(first)
	f.startMachines(first)
	f.expectKeys(nil, first)

	// A member without a quorum must not report that it was removed.
	f.startMachines(f.machines[1])
	f.expectEvent(f.machines[1], console.EtcdClusterMismatch)
	f.startMachines(f.machines[2])
	f.expectEvent(first, console.EtcdFenced)
	if keys, _, err := first.listKeys(); err == nil {
		t.Fatalf("the fenced member still serves the keys %q", keys)
	}
	f.expectKeys(canaryKeys, f.machines[1:]...)

	f.emptyDataDirectory(first)
	f.startMachines(first)
	f.waitForConvergence(f.machines...)
	f.expectKeys(canaryKeys, f.machines...)
}

func TestSingleMemberWithHiddenData(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	m := f.machines[0]
	f.bootstrapCluster(m)
	f.killMachines(m)
	data, hidden := filepath.Join(m.dir, "data"), filepath.Join(m.dir, "hidden")
	testutil.NoError(t, os.Rename(data, hidden))
	f.startMachines(m)
	f.expectEvent(m, console.EtcdDataMissing)

	f.emptyDataDirectory(m)
	testutil.NoError(t, os.Rename(hidden, data))
	f.startMachines(m)
	f.expectKeys(canaryKeys, m)
	f.expectBootstrapCount(m, 1)
}

func TestStaleLearners(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	all, first := f.listed, f.machines[0]
	f.listed = all[:1]
	f.bootstrapCluster(first)
	stale := map[string]etcd.ID{}
	for _, m := range all[1:] {
		f.waitUntil(func() (err error) {
			stale[m.Name], err = first.client.AddLearner(t.Context(), formatPeerURL(m))
			return err
		})
	}

	f.listed = all
	f.startMachines(f.machines[1])
	f.expectEvent(f.machines[1], console.EtcdServing)
	members, err := first.client.ListMembers(t.Context())
	testutil.NoError(t, err)
	if q := (quorum{members: members}); q.hasMember(stale["m1"]) || !q.hasMember(stale["m2"]) {
		t.Errorf("got members %+v, expected m1's stale entry to be replaced and m2's to remain", members)
	}
}

func TestSingleMemberLosesPowerBeforeFirstWALEntry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	m := f.machines[0]
	f.startMachines(m)
	f.expectEvent(m, console.EtcdServing)
	f.killMachines(m)

	// Simulate the power failure: no WAL entry after the preamble, a truncated database, and Served unset.
	localMember := &member{Etcd: &config.Etcd{DataDir: filepath.Join(m.dir, "data")}}
	segment := filepath.Join(localMember.walDir(), firstSegment)
	wal, err := os.ReadFile(segment)
	testutil.NoError(t, err)
	end := 0
	for range preambleRecords {
		end += 8 + int(wal[end]) + int(wal[end+7]&7)
	}
	testutil.WriteFile(t, segment, slices.Concat(wal[:end], make([]byte, 4096)), 0o600)
	testutil.NoError(t, os.Truncate(filepath.Join(localMember.snapDir(), "db"), 100))
	served, err := localMember.loadBootstrapState()
	testutil.NoError(t, err)
	testutil.NoError(t, localMember.saveBootstrapState(&bootstrapState{Version: served.Version, Nonce: served.Nonce, Bootstrap: served.Bootstrap}))

	f.bootstrapCluster(m)
	f.expectBootstrapCount(m, 2)
}
