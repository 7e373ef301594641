package admission

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const admittedFile = config.StateDir + "/etcd-admitted"

// newTestHandler returns a handler that lists 192.0.2.11, with an nft command that fails for IPv6.
func newTestHandler(t *testing.T) *Handler {
	directory := t.TempDir()
	testutil.WriteFile(t, filepath.Join(directory, "nft"), "#!/bin/sh\n[ \"$6\" != ip6 ]\n", 0o700)
	t.Setenv("PATH", directory)
	h := NewHandler(host.Root(directory), []config.Member{{Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.11")}}})
	testutil.NoError(t, h.root.WriteText(config.NftablesRules, ""))
	return h
}

func postAnnouncement(h *Handler, source, body string) int {
	request, response := httptest.NewRequest(http.MethodPost, Path, strings.NewReader(body)), httptest.NewRecorder()
	request.RemoteAddr = source
	h.ServeHTTP(response, request)
	return response.Code
}

func expectAdmitted(t *testing.T, h *Handler, expected string) {
	t.Helper()
	text, err := h.root.Read(admittedFile)
	testutil.NoError(t, err)
	if actual := strings.Join(strings.Fields(text), " "); actual != expected {
		t.Errorf("admitted %q, expected %q", actual, expected)
	}
}

func TestAdmission(t *testing.T) {
	h := newTestHandler(t)
	for _, test := range []struct {
		source, body string
		status       int
	}{
		{"192.0.2.11:1", "{}", http.StatusOK},
		{"192.0.2.12:1", "", http.StatusOK}, // Older releases send no body.
		{"192.0.2.13:1", `{"dataHolder": {"name": "m3", "addresses": ["192.0.2.13"]}}`, http.StatusOK},
		{"192.0.2.14:1", `{"dataHolder": {"name": "m4"}}`, http.StatusBadRequest},
		{"192.0.2.15:1", "{", http.StatusBadRequest},
		{"[2001:db8::12]:1", "{}", http.StatusInternalServerError},
	} {
		if status := postAnnouncement(h, test.source, test.body); status != test.status {
			t.Errorf("%s with the body %q got the status %d, expected %d", test.source, test.body, status, test.status)
		}
	}
	expectAdmitted(t, h, "192.0.2.12 192.0.2.13")
	if announcers := h.Announcers.DrainMembers(); len(announcers) != 1 || announcers[0].Name != "m3" {
		t.Errorf("the announcers are %v, expected only m3", announcers)
	}
}

func TestAdmissionExpiresUnlessRenewedOrMember(t *testing.T) {
	h := newTestHandler(t)
	// 192.0.2.12 is a member that is down, .13 a removed member, and .14 a control plane without etcd.
	testutil.NoError(t, h.root.WriteText(admittedFile, "192.0.2.12\n192.0.2.13\n192.0.2.14\n"))
	members := []etcd.Member{{Name: "m2", PeerURLs: []string{"https://192.0.2.12:2380"}}}
	now := time.Now()
	testutil.NoError(t, h.RevokeExpired(t.Context(), members, now.Add(-2*admissionTTL)))
	expectAdmitted(t, h, "192.0.2.12 192.0.2.13 192.0.2.14")

	postAnnouncement(h, "192.0.2.14:1", "{}")
	testutil.NoError(t, h.RevokeExpired(t.Context(), members, now))
	expectAdmitted(t, h, "192.0.2.12 192.0.2.14")

	testutil.NoError(t, h.RevokeExpired(t.Context(), members, time.Now().Add(2*admissionTTL)))
	expectAdmitted(t, h, "192.0.2.12")
}
