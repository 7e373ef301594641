package netboot

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/filelock"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const nodeAddress = "192.0.2.11"

func expectConfigStatus(t *testing.T, s *Server, expected int) {
	t.Helper()
	if w := sendRequest(s, nodeAddress, "GET", "/"+nodeMAC+"/config.ign", ""); w.Code != expected {
		t.Fatalf("config.ign has status %d, expected %d", w.Code, expected)
	}
}

func TestReportIsRecordedWhileProjectDirectoryIsLocked(t *testing.T) {
	s := newServer(t)
	defer testutil.Must(filelock.Lock(t.Context(), filepath.Dir(string(s.State)))).Close()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	r := httptest.NewRequestWithContext(ctx, "POST", "/"+nodeMAC+"/report", strings.NewReader("installed"))
	r.RemoteAddr = nodeAddress + ":1234"
	s.newHandler().ServeHTTP(httptest.NewRecorder(), r)
	expectConfigStatus(t, s, http.StatusForbidden)
}

func TestRenamedNodeStaysInstalled(t *testing.T) {
	s := newServer(t)
	sendRequest(s, nodeAddress, "POST", "/"+nodeMAC+"/report", "installed")
	s.Nodes["52:54:00:00:00:11"].Name = "renamed"
	expectConfigStatus(t, s, http.StatusForbidden)
}

// setStatus does what --rearm or --reinstall does.
func setStatus(t *testing.T, state State, machine Identity, status Status) {
	t.Helper()
	rearm, reinstall := []Identity{machine}, []Identity(nil)
	if status == Reinstall {
		rearm, reinstall = nil, rearm
	}
	testutil.NoError(t, state.Rearm(t.Context(), rearm, reinstall))
}

// fetchInstaller returns the settings that a machine's installer gets at a network boot.
func fetchInstaller(t *testing.T, s *Server, mac string) (installer Installer) {
	t.Helper()
	testutil.NoError(t, json.Unmarshal(sendRequest(s, nodeAddress, "GET", "/"+mac+"/node.img", "").Body.Bytes(), &installer))
	return installer
}

func TestInstallIDPersistsUntilMatchingReport(t *testing.T) {
	for mac, test := range map[string]struct {
		machine     Identity
		finalStatus Status
	}{
		nodeMAC:    {cp1, Installed},
		unknownMAC: {Identity{MACs: []cluster.MAC{"52:54:00:00:00:99"}}, Armed},
	} {
		s := newServer(t)
		s.Unlisted = newFakeMachine("")
		beforeRequest := fetchInstaller(t, s, mac)
		setStatus(t, s.State, test.machine, Reinstall)
		replaced := fetchInstaller(t, s, mac)
		setStatus(t, s.State, test.machine, Reinstall)
		current := fetchInstaller(t, s, mac)
		if id := current.Entry.InstallID; id == uuid.Nil || id == replaced.Entry.InstallID {
			t.Fatalf("%s: two requests have the IDs %s and %s", mac, replaced.Entry.InstallID, id)
		}

		sendRequest(s, nodeAddress, "POST", beforeRequest.ReportURL, "installed")
		sendRequest(s, nodeAddress, "POST", replaced.ReportURL, "installed")
		sendRequest(s, nodeAddress, "POST", current.ReportURL+"x", "installed")
		sendRequest(s, nodeAddress, "POST", current.ReportURL, "failed: no disk")
		testutil.Must(s.State.Sync(t.Context(), []cluster.Node{{Name: "cp1", MACs: cp1.MACs}}))
		if actual := fetchInstaller(t, s, mac); actual != current {
			t.Fatalf("%s: got %+v, expected the pending request %+v", mac, actual, current)
		}

		sendRequest(s, nodeAddress, "POST", current.ReportURL, "installed")
		if entry := testutil.Must(s.State.GetEntry(test.machine)); entry != (Entry{Status: test.finalStatus}) {
			t.Errorf("%s: after the report the entry is %+v, expected status %q", mac, entry, test.finalStatus)
		}
	}
}

func TestRearmStopsStartedReinstall(t *testing.T) {
	s := newServer(t)
	setStatus(t, s.State, cp1, Reinstall)
	configURL := fetchInstaller(t, s, nodeMAC).ConfigURL
	if w := sendRequest(s, nodeAddress, "GET", configURL, ""); w.Code != http.StatusOK {
		t.Fatalf("the pending request got status %d", w.Code)
	}
	setStatus(t, s.State, cp1, Armed)
	if w := sendRequest(s, nodeAddress, "GET", configURL, ""); w.Code != http.StatusForbidden {
		t.Errorf("the cancelled request got status %d", w.Code)
	}
}

func newNode(name string, index int) cluster.Node {
	return cluster.Node{Name: name, MACs: []cluster.MAC{cluster.MAC(fmt.Sprintf("52:54:00:00:01:%02x", index))}}
}

func TestStateFileWithOnlyNamesIsMigrated(t *testing.T) {
	for _, test := range []struct {
		firstName        string
		expected         []Status
		expectedWithheld []string
	}{
		{"cp1", []Status{Installed, Reinstall, Armed}, nil},
		{"renamed", []Status{Installed, Reinstall, Installed}, []string{"renamed", "w2"}},
	} {
		state := State(filepath.Join(t.TempDir(), StateFile))
		testutil.NoError(t, os.WriteFile(string(state), []byte(`{"version": 1, "nodes": {"cp1": "installed", "w1": "reinstall"}}`), 0o600))
		nodes := []cluster.Node{newNode(test.firstName, 0), newNode("w1", 1), newNode("w2", 2)}
		if withheld := testutil.Must(state.Sync(t.Context(), nodes)); !slices.Equal(withheld, test.expectedWithheld) {
			t.Errorf("withheld %q, expected %q", withheld, test.expectedWithheld)
		}
		for i, n := range nodes {
			if entry := testutil.Must(state.GetEntry(Identity{"renamed-later", n.MACs})); entry.Status != test.expected[i] {
				t.Errorf("%s has %+v, expected status %q", n.Name, entry, test.expected[i])
			}
		}
	}
}

func TestDanglingStateLinkIsAnError(t *testing.T) {
	s := newServer(t)
	if err := os.Symlink("unmounted/state", string(s.State)); err != nil {
		t.Fatal(err)
	}
	expectConfigStatus(t, s, http.StatusInternalServerError)
}

func TestConcurrentReportsAreAllRecorded(t *testing.T) {
	const nodeCount = 10
	state := State(filepath.Join(t.TempDir(), StateFile))
	var group errgroup.Group
	for i := range nodeCount {
		group.Go(func() error {
			n := newNode(fmt.Sprint("w", i), i)
			_, err := state.recordInstalled(t.Context(), Identity{n.Name, n.MACs}, nil)
			return err
		})
	}
	testutil.NoError(t, group.Wait())
	if r := testutil.Must(state.read()); len(r.Nodes) != nodeCount || len(r.MACs) != nodeCount {
		t.Errorf("recorded %+v", r)
	}
}

func TestRenamesNeverRearmOrMoveReinstall(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		state := State(filepath.Join(t.TempDir(), StateFile))
		nodes := []cluster.Node{newNode("a", 0), newNode("b", 1), newNode("c", 2)}
		expected := make([]Status, len(nodes))
		for range 3 {
			index, status := rapid.IntRange(0, 2).Draw(r, "index"), rapid.SampledFrom([]Status{Armed, Installed, Reinstall}).Draw(r, "status")
			machine := Identity{nodes[index].Name, nodes[index].MACs}
			if expected[index] = status; status == Installed {
				testutil.Must(state.recordInstalled(t.Context(), machine, nil))
			} else {
				setStatus(t, state, machine, status)
			}
			for i, name := range rapid.Permutation([]string{"a", "b", "c", "d"}).Draw(r, "names")[:len(nodes)] {
				nodes[i].Name = name
			}
			testutil.Must(state.Sync(t.Context(), nodes))
			for i, n := range nodes {
				// An armed machine that takes an installed one's name is withheld, as after a change of MAC.
				actual := testutil.Must(state.GetEntry(Identity{n.Name, n.MACs})).Status
				if actual != expected[i] && (expected[i] != Armed || actual != Installed) {
					r.Fatalf("machine %d has status %q, expected %q", i, actual, expected[i])
				}
			}
		}
	})
}
