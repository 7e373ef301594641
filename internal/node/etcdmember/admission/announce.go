package admission

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/etcdlog"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
)

const (
	// The sum of announceInterval, its jitter and announceDialTimeout must stay below the discoveryPeriod of package etcdmember.
	announceInterval    = 400 * time.Millisecond
	announceDialTimeout = time.Second
	requestTimeout      = 4 * time.Second
)

// Announcement is the body of a request to Path. Every such request renews the sender's
// firewall admission. Older releases send no body, and ignore it.
type Announcement struct {
	// DataHolder is the sender, if it has etcd data. It allows a re-imaged machine to discover members
	// that its config does not list.
	DataHolder *config.Member `json:"dataHolder,omitzero"`
}

// AnnouncerSet collects the data holders that have announced themselves.
type AnnouncerSet struct {
	mu      sync.Mutex
	members []config.Member
}

// AddMember adds p, unless the set contains it.
func (s *AnnouncerSet) AddMember(p config.Member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.members, p.HasSameIdentity) {
		s.members = append(s.members, p)
	}
}

// DrainMembers returns the members that were added since the previous call.
func (s *AnnouncerSet) DrainMembers() []config.Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	members := s.members
	s.members = nil
	return members
}

// RunAnnouncements sends the current announcement to each of its targets at announceInterval until
// ctx ends. Connections are reused, so that the steady state costs no TLS handshakes.
func RunAnnouncements(ctx context.Context, tlsConfig *tls.Config, getAnnouncement func() (Announcement, []config.Member)) {
	dialer := &net.Dialer{Timeout: announceDialTimeout}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig, DialContext: dialer.DialContext, IdleConnTimeout: requestTimeout}}
	type targetState struct {
		// inFlight keeps an unreachable target from delaying the others or accumulating requests.
		inFlight    sync.Mutex
		lastFailure string
	}
	states := map[string]*targetState{}
	retry.Every(ctx, announceInterval, func() {
		message, targets := getAnnouncement()
		for _, p := range targets {
			url := etcd.FormatURL(p.Addresses[0], config.EtcdBootstrapPort) + Path
			if states[url] == nil {
				states[url] = &targetState{}
			}
			state := states[url]
			if !state.inFlight.TryLock() {
				continue
			}
			go func() {
				defer state.inFlight.Unlock()
				failure := ""
				if err := sendAnnouncement(ctx, client, url, message); err != nil && ctx.Err() == nil {
					if failure = etcdlog.DescribeError(err); failure != state.lastFailure {
						etcdlog.Printf(console.EtcdAnnouncementFailed, "announce to %s (%s): %s", p.Name, p.Addresses[0], failure)
					}
				}
				state.lastFailure = failure
			}()
		}
	})
}

func sendAnnouncement(ctx context.Context, client *http.Client, url string, message Announcement) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	// With this key, which is not sent, net/http retries immediately if a rebooted peer resets the connection.
	req.Header["Idempotency-Key"] = nil
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return errors.New(resp.Status)
	}
	return nil
}
