package etcdmember

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

var unlistedMember = config.Member{Name: "m1", Addresses: []netip.Addr{netip.MustParseAddr("127.0.0.2")}}

// rebootWithEmptyDataDirectory keeps the member's state directory.
func rebootWithEmptyDataDirectory(t *testing.T, m *member) {
	testutil.NoError(t, errors.Join(os.RemoveAll(m.DataDir), os.RemoveAll(m.envFile)))
	m.publishedStatus.Store(nil)
	m.loadHistory()
}

func TestSingleMemberDoesNotBootstrap(t *testing.T) {
	writeFile := func(path, text string) func(*member) {
		return func(m *member) { testutil.NoError(t, m.root.WriteText(path, text)) }
	}
	for name, test := range map[string]struct {
		prepare  func(*member)
		expected string
	}{
		"it bootstrapped before":            {func(m *member) { reconcileOnce(t, m) }, historyFile + " shows that this machine had etcd data"},
		"an older release took a snapshot":  {writeFile(config.EtcdSnapshotDir+"/prod-m0-20270102T120000Z.db", ""), "120000Z.db shows"},
		"an older release wrote a slot":     {writeFile(config.StateDir+"/upgrade/slots.json", "{}"), "slots.json shows"},
		"the snapshots are unreadable":      {writeFile(config.EtcdSnapshotDir, ""), "not a directory"},
		"the history is corrupt":            {writeFile(historyFile, "{"), "read " + historyFile},
		"the history is empty":              {writeFile(historyFile, ""), "read " + historyFile},
		"the history has a later version":   {writeFile(historyFile, `{"version": 2}`), "format version is 2"},
		"the history is missing an address": {writeFile(historyFile, `{"version": 1, "members": [{"name": "m1"}]}`), "no address"},
		"a data holder announced itself": {func(m *member) {
			m.admissions.Announcers.AddMember(unlistedMember)
			reconcileOnce(t, m)
		}, "the member m1 (127.0.0.2)"},
		"the discovery period has not ended": {func(m *member) { m.discoveryEnd = time.Now().Add(time.Hour) }, ""},
		"the restore request expired": {func(m *member) {
			m.RestoreFrom, m.RestoreDate = "/restore.db", time.Now().AddDate(0, 0, -4)
		}, "expired"},
		"an older release's node config has no restoreDate": {func(m *member) { m.RestoreFrom = "/restore.db" }, "no restoreDate"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newBlankMembers(t, 1)[0]
			m.queryPeer = func(context.Context, config.Member) (memberStatus, error) {
				return memberStatus{}, errors.New("unreachable")
			}
			test.prepare(m)
			// The second reboot shows that the first did not erase the reason.
			for range 2 {
				rebootWithEmptyDataDirectory(t, m)
				if settings, waitReason := reconcileOnce(t, m); settings != "" || !strings.Contains(waitReason, test.expected) {
					t.Fatalf("got settings %q, wait reason %q; expected no settings, and %q", settings, waitReason, test.expected)
				}
			}
		})
	}
}

func TestRejectionByAnyMemberPreventsBootstrap(t *testing.T) {
	members := newBlankMembers(t, 3)
	members[2].history.HadData = true
	reconcileOnce(t, members[2])
	if settings, waitReason := reconcileOnce(t, members[0]); settings != "" || !strings.Contains(waitReason, "m2, which reports") {
		t.Errorf("got settings %q, wait reason %q; expected no settings, and m2's rejection reason", settings, waitReason)
	}
}

func TestAnnouncementDuringPeerQueriesPreventsBootstrap(t *testing.T) {
	first := newBlankMembers(t, 2)[0]
	runAfterFirstQuery(first, func() {
		first.admissions.Announcers.AddMember(config.Member{Name: "m9", Addresses: unlistedMember.Addresses})
	})
	if settings, _ := reconcileOnce(t, first); settings != "" {
		t.Errorf("settings %q, expected none", settings)
	}
}

func TestRestoreRequestValidity(t *testing.T) {
	m := newBlankMembers(t, 1)[0]
	m.RestoreFrom, m.RestoreDate = "/restore.db", time.Date(2027, 1, 8, 0, 0, 0, 0, time.UTC)
	m.history.HadData = true
	for text, expected := range map[string]string{
		"1970-01-01T00:00:00Z": "not valid before",
		"2027-01-06T23:59:59Z": "not valid before",
		"2027-01-07T00:00:00Z": "<nil>",
		"2027-01-10T23:59:59Z": "<nil>",
		"2027-01-11T00:00:00Z": "expired at 2027-01-11T00:00:00Z",
	} {
		now, err := time.Parse(time.RFC3339, text)
		testutil.NoError(t, err)
		if actual := fmt.Sprint(m.checkBootstrapAllowed(now)); !strings.Contains(actual, expected) {
			t.Errorf("at %s the result is %q, expected %q", text, actual, expected)
		}
	}
}

func writeSnapshot(t *testing.T, path, content string) {
	sum := sha256.Sum256([]byte(content))
	testutil.WriteFile(t, path, append([]byte(content), sum[:]...), 0o600)
}

func TestRestoreUsesTheRequestedSnapshotOnce(t *testing.T) {
	// The test ends at the call of etcdutl.
	t.Setenv("PATH", t.TempDir())
	m := newBlankMembers(t, 1)[0]
	m.RestoreFrom, m.RestoreDate = filepath.Join(t.TempDir(), "requested.db"), time.Now()
	writeSnapshot(t, m.RestoreFrom, "requested")
	writeSnapshot(t, m.snapshotPath(), "left by an earlier request")
	if _, waitReason := reconcileOnce(t, m); !strings.Contains(waitReason, "etcdutl") {
		t.Fatalf("got wait reason %q, expected the call of etcdutl", waitReason)
	}
	if data, err := os.ReadFile(m.snapshotPath()); err != nil || !strings.HasPrefix(string(data), "requested") {
		t.Errorf("the snapshot to restore is %q (%v), expected the requested one", data, err)
	}

	rebootWithEmptyDataDirectory(t, m)
	if _, waitReason := reconcileOnce(t, m); !strings.Contains(waitReason, "already applied") {
		t.Errorf("got wait reason %q, expected the repeated request to be rejected", waitReason)
	}
}
