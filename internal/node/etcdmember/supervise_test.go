package etcdmember

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// gatewayStub maps a gateway method to its response body. Any other method fails with the message under the key "".
type gatewayStub map[string]string

func (g gatewayStub) RoundTrip(r *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	body, ok := g[strings.TrimPrefix(r.URL.Path, "/v3/")]
	if !ok {
		response.WriteHeader(http.StatusBadRequest)
		body = `{"message": "` + g[""] + `"}`
	}
	_, err := io.WriteString(response, body)
	return response.Result(), err
}

func TestReconcileReportsUnderlyingErrors(t *testing.T) {
	const learnerStatus = `{"header": {"member_id": "1", "cluster_id": "7"}, "leader": "2", "isLearner": true}`
	for name, gateway := range map[string]gatewayStub{
		"promotion":   {"": "the cause", "maintenance/status": learnerStatus, "cluster/member/list": "{}"},
		"member list": {"": "the cause", "maintenance/status": learnerStatus},
		"status":      {"": "the cause"},
	} {
		members := newBlankMembers(t, 2)
		m := members[0]
		m.client = &http.Client{Transport: gateway}
		members[1].publishedStatus.Load().State = stateHasData
		if _, err := m.reconcileMember(t.Context(), newBootstrapState()); err == nil || !strings.Contains(err.Error(), "the cause") {
			t.Errorf("a failed %s request returned the error %v, expected its cause", name, err)
		}
	}

	m := newBlankMembers(t, 2)[0]
	m.queryPeer = func(context.Context, config.Member) (memberStatus, error) {
		return memberStatus{}, errors.New("unknown authority")
	}
	if _, waitReason := reconcileOnce(t, m); !strings.Contains(waitReason, "m1: unknown authority") {
		t.Errorf("got wait reason %q, expected the peer's error", waitReason)
	}
}

// slowGateway never responds to a request for slowMethod.
type slowGateway struct {
	gatewayStub
	slowMethod string
}

func (g *slowGateway) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/v3/"+g.slowMethod {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return g.gatewayStub.RoundTrip(r)
}

func TestVoterIgnoresIsolatedTimeouts(t *testing.T) {
	const statusMethod, listMethod = "maintenance/status", "cluster/member/list"
	const slowInterval = idleInterval + latencyFactor*requestTimeout
	var output strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&output)
	synctest.Test(t, func(t *testing.T) {
		m := newBlankMembers(t, 1)[0]
		testutil.WriteFile(t, filepath.Join(m.walDir(), "later.wal"), "", 0o600)
		gateway := &slowGateway{gatewayStub: gatewayStub{
			statusMethod: `{"header": {"member_id": "1", "cluster_id": "7"}, "leader": "1"}`, listMethod: "{}",
		}}
		m.client = &http.Client{Transport: gateway}
		expectIteration := func(slowMethod string, expectedCode console.Code, expectedInterval time.Duration) {
			t.Helper()
			output.Reset()
			gateway.slowMethod = slowMethod
			interval := m.runIteration(t.Context())
			if event, _ := console.Parse(strings.TrimSpace(output.String())); event.Code != expectedCode || interval != expectedInterval {
				t.Errorf("got output %q and interval %s, expected code %q and %s", output.String(), interval, expectedCode, expectedInterval)
			}
		}

		// A timeout is reported until etcd has served.
		expectIteration(statusMethod, console.EtcdNotServing, activeInterval)
		expectIteration("", console.EtcdServing, idleInterval)

		for method, code := range map[string]console.Code{statusMethod: console.EtcdNotServing, listMethod: console.EtcdSyncFailed} {
			// A response resets the count.
			expectIteration(method, "", slowInterval)
			expectIteration("", "", idleInterval)

			// Persistent timeouts are reported, and do not shorten the interval.
			for range maxIgnoredTimeouts {
				expectIteration(method, "", slowInterval)
			}
			expectIteration(method, code, slowInterval)
			expectIteration("", console.EtcdServing, idleInterval)
		}

		// Any other error is reported immediately.
		delete(gateway.gatewayStub, statusMethod)
		expectIteration("", console.EtcdNotServing, activeInterval)
	})
}
