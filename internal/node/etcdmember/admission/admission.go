// Package admission implements both sides of the announcement protocol, with which a machine requests that an etcd member
// open its firewall, and notifies it of peers that its config does not list.
package admission

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/setup/firewall"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	// Path is the URL path of an announcement.
	Path = "/v1/admit"
	// admissionTTL is how long an address that is not a member's stays admitted after its last request.
	admissionTTL        = 30 * time.Second
	maxAnnouncementSize = 4 << 10
)

// Handler opens etcd's ports to machines that this machine's outdated config does not list, and closes
// them again. A completed TLS handshake proves that a client has a certificate from the etcd CA.
type Handler struct {
	root host.Root
	// listed members are admitted by the firewall's rule files.
	listed []config.Member
	// Announcers collects the senders that have etcd data.
	Announcers AnnouncerSet

	// firewallMu serializes firewall updates, and guards loggedFailures.
	firewallMu sync.Mutex
	// loggedFailures stores the last error of each address, so that a repeated one is logged once.
	loggedFailures map[netip.Addr]string
	// lastRequest maps a netip.Addr to the time.Time of its last request.
	lastRequest sync.Map
}

// NewHandler returns a handler for a machine whose firewall rule files admit the listed members.
func NewHandler(root host.Root, listed []config.Member) *Handler {
	return &Handler{root: root, listed: listed, loggedFailures: map[netip.Addr]string{}}
}

// ServeHTTP handles an announcement.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var message Announcement
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxAnnouncementSize)).Decode(&message)
	source, sourceErr := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil && !errors.Is(err, io.EOF) || sourceErr != nil || message.DataHolder != nil && message.DataHolder.IsIncomplete() {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if message.DataHolder != nil {
		h.Announcers.AddMember(*message.DataHolder)
	}
	addr := source.Addr().Unmap().WithZone("")
	if slices.ContainsFunc(h.listed, func(p config.Member) bool { return slices.Contains(p.Addresses, addr) }) {
		return
	}
	h.lastRequest.Store(addr, time.Now())
	h.firewallMu.Lock()
	defer h.firewallMu.Unlock()
	if r.Context().Err() != nil {
		// The client timed out behind a slow update, and sends a new request.
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	// Ignore request cancellation, so that a client timeout does not abort the firewall update.
	if err := firewall.Admit(context.WithoutCancel(r.Context()), h.root, addr); err != nil {
		if h.loggedFailures[addr] != err.Error() {
			h.loggedFailures[addr] = err.Error()
			etcdlog.Printf(console.EtcdAdmissionFailed, "admit %s: %v", addr, err)
		}
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// RevokeExpired revokes each admitted address that belongs to none of the members and has sent no
// request for admissionTTL. members must be the member list of a quorum.
func (h *Handler) RevokeExpired(ctx context.Context, members []etcd.Member, now time.Time) error {
	h.firewallMu.Lock()
	defer h.firewallMu.Unlock()
	return firewall.Revoke(ctx, h.root, func(addr netip.Addr) bool {
		// The TTL of an address that was admitted before this process started begins now.
		lastRequest, _ := h.lastRequest.LoadOrStore(addr, now)
		return now.Sub(lastRequest.(time.Time)) > admissionTTL &&
			!slices.ContainsFunc(members, func(e etcd.Member) bool { return slices.Contains(e.ParsePeerAddresses(), addr) })
	})
}
