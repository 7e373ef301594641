package etcdadmin

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
)

func TestCheckQuotaChange(t *testing.T) {
	healthy := Member{Name: "cp1", State: Leader, DBSize: 100}
	full := Member{Name: "cp1", State: Leader, DBSize: 100, Problem: "memberID:1 alarm:NOSPACE"}
	unreachable := Member{Name: "cp2", State: Unreachable}
	for name, test := range map[string]struct {
		members       []Member
		quota         int64
		expectedError string
	}{
		"raised":                  {[]Member{full}, 200, ""},
		"disabled":                {[]Member{full}, -1, ""},
		"unchanged while full":    {[]Member{full}, 100, "raise controlPlane.etcd.args.quota-backend-bytes"},
		"below the database size": {[]Member{healthy}, 50, "too many for a quota of 50"},
		"degraded":                {[]Member{healthy, unreachable}, 200, "could lose the quorum"},
		"degraded and full":       {[]Member{full, unreachable}, 200, ""},
	} {
		err := checkQuotaChange(test.members, test.quota)
		if (err == nil) != (test.expectedError == "") || err != nil && !strings.Contains(err.Error(), test.expectedError) {
			t.Errorf("%s: got %v, expected %q", name, err, test.expectedError)
		}
	}
}

func TestSetMemberQuotaRetriesAfterLostResponse(t *testing.T) {
	var requestCount atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requestCount.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, "{}")
	}))
	defer server.Close()
	err := setMemberQuota(t.Context(), etcd.Client{URL: server.URL, HTTP: server.Client()}, 100)
	if err != nil || requestCount.Load() != 3 {
		t.Errorf("got %v after %d requests, expected two quota requests and a quorum check", err, requestCount.Load())
	}
}
