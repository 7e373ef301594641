package etcdmember

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/kubekiln/kubekiln/internal/node/etcdmember/admission"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

// newBlankMembers returns members that read each other's status from memory. Each has published the state blank.
func newBlankMembers(t *testing.T, size int) []*member {
	var listed []config.Member
	for i := range size {
		listed = append(listed, config.Member{Name: fmt.Sprint("m", i), Addresses: []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, byte(i + 1)})}})
	}
	members := make([]*member, size)
	for i := range members {
		dir := t.TempDir()
		m := &member{
			Etcd: &config.Etcd{Members: listed, DataDir: filepath.Join(dir, "data"), Owner: machine.Owner{UID: os.Getuid(), GID: os.Getgid()}},
			self: listed[i], envFile: filepath.Join(dir, "etcd.env"), root: host.Root(filepath.Join(dir, "root")),
			queryPeer: func(_ context.Context, p config.Member) (memberStatus, error) {
				if status := members[p.Name[1]-'0'].publishedStatus.Load(); status != nil {
					return *status, nil
				}
				return memberStatus{}, errors.New("unreachable")
			},
		}
		reimageMember(t, m)
		members[i] = m
	}
	return members
}

func reimageMember(t *testing.T, m *member) {
	testutil.NoError(t, errors.Join(os.RemoveAll(m.DataDir), os.RemoveAll(m.envFile), os.RemoveAll(string(m.root))))
	m.admissions = admission.NewHandler(m.root, m.Members)
	m.loadHistory()
	diskState, err := m.loadBootstrapState()
	testutil.NoError(t, err)
	m.publishState(diskState, stateBlank)
}

// reconcileOnce runs one reconcile iteration. It returns etcd's environment file, if any, and the error message.
func reconcileOnce(t *testing.T, m *member) (settings, waitReason string) {
	if _, err := m.reconcile(t.Context()); err != nil {
		waitReason = err.Error()
	}
	text, _ := os.ReadFile(m.envFile)
	return string(text), waitReason
}

// runAfterFirstQuery runs event once, after m's first peer query returns.
func runAfterFirstQuery(m *member, event func()) {
	queryPeer, once := m.queryPeer, sync.OnceFunc(event)
	m.queryPeer = func(ctx context.Context, p config.Member) (memberStatus, error) {
		defer once()
		return queryPeer(ctx, p)
	}
}

func TestBlankMembersAgreeOnOneCluster(t *testing.T) {
	tokens := map[string]bool{}
	for _, size := range []int{1, 1, 3, 5} {
		var first string
		for i, m := range newBlankMembers(t, size) {
			actual, waitReason := reconcileOnce(t, m)
			if i == 0 {
				first = actual
			}
			if actual != first || !strings.Contains(actual, "STATE=new") || strings.Count(actual, ":2380") != size {
				t.Fatalf("%s of %d members: got settings %q (%s), expected a new cluster with the first member's settings %q",
					m.self.Name, size, actual, waitReason, first)
			}
		}
		if tokens[first] {
			t.Errorf("two bootstraps have the same settings, expected unique tokens: %s", first)
		}
		tokens[first] = true
	}
}

func TestUnsafeConditionsPreventBootstrap(t *testing.T) {
	for name, c := range map[string]struct {
		prepare    func(first, second *member)
		waitReason string
	}{
		"a member is unreachable":         {func(_, second *member) { second.publishedStatus.Store(nil) }, "waiting for m1 (127.0.0.2)"},
		"another machine has the address": {func(_, second *member) { second.publishedStatus.Load().Name = "other" }, "waiting for m1"},
		"a member is from another build": {func(_, second *member) {
			second.RestoreFrom = "/x"
			reimageMember(t, second)
		}, "different member list or restore request"},
		"a member has discovered a peer with data": {func(_, second *member) { second.publishedStatus.Load().State = stateJoining }, ""},
		"a member is wiped between the queries":    {func(first, second *member) { runAfterFirstQuery(first, func() { reimageMember(t, second) }) }, ""},
		"the WAL is missing from a disk that served": {func(first, _ *member) {
			testutil.NoError(t, first.saveBootstrapState(&bootstrapState{Version: bootstrapStateVersion, Served: true}))
		}, "is missing"},
		"the state file is corrupt": {func(first, _ *member) {
			testutil.WriteFile(t, first.bootstrapStatePath(), "{", 0o600)
		}, "kubekiln.json"},
		"the state file has a later version": {func(first, _ *member) {
			testutil.NoError(t, first.saveBootstrapState(&bootstrapState{Version: 99}))
		}, "format version 99"},
	} {
		members := newBlankMembers(t, 2)
		c.prepare(members[0], members[1])
		if actual, waitReason := reconcileOnce(t, members[0]); actual != "" || !strings.Contains(waitReason, c.waitReason) {
			t.Errorf("when %s: got settings %q, wait reason %q; expected no settings, and %q", name, actual, waitReason, c.waitReason)
		}
	}
}

func TestStaleDecisionOfWipedMemberIsIgnored(t *testing.T) {
	members := newBlankMembers(t, 2)
	first, second := members[0], members[1]
	stale, _ := reconcileOnce(t, first)
	var fresh string
	runAfterFirstQuery(second, func() {
		reimageMember(t, first)
		fresh, _ = reconcileOnce(t, first)
	})
	if actual, _ := reconcileOnce(t, second); actual != fresh || actual == stale {
		t.Errorf("the second member has settings %q, expected not the first member's stale %q but its current %q", actual, stale, fresh)
	}
}

func TestBootstrapDecisionSurvivesPowerFailure(t *testing.T) {
	members := newBlankMembers(t, 3)
	before, _ := reconcileOnce(t, members[0])
	testutil.NoError(t, os.Remove(members[0].envFile))
	for _, m := range members {
		m.publishedStatus.Store(nil)
	}
	if after, waitReason := reconcileOnce(t, members[0]); after != before || members[0].publishedStatus.Load().State != stateHasData {
		t.Errorf("the settings changed from %q to %q (%s), expected no change and the state data", before, after, waitReason)
	}
}
