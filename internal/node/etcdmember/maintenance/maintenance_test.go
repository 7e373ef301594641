package maintenance

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/diskspace"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const fakeQuota = 1000 << 20

// fakeEtcd models the database sizes of three members, and routes requests between their maintainers
// in memory. TestEtcdSpace in internal/test/e2e covers the real server.
type fakeEtcd struct {
	maintainers [3]*Maintainer

	mutex               sync.Mutex
	sizes               [3]int64
	isDown              [3]bool
	liveBytes, revision int64
	availableBytes      int64
	hasAlarm            bool
	isCompacted         bool
	// The counters are of defragmentations.
	totalCount, activeCount, maxActiveCount int
}

func newFakeEtcd(liveBytes int64, hasAlarm bool) *fakeEtcd {
	f := &fakeEtcd{liveBytes: liveBytes, hasAlarm: hasAlarm, isCompacted: !hasAlarm, revision: 7, availableBytes: 1 << 40}
	for index := range f.maintainers {
		f.sizes[index] = fakeQuota
		f.maintainers[index] = &Maintainer{
			Etcd: &config.Etcd{}, quota: &quotaOverride{configured: fakeQuota},
			local:          newEtcdClient(&http.Client{Transport: f}, netip.AddrFrom4([4]byte{127, 0, 0, byte(index + 1)}), config.EtcdClientPort),
			statFilesystem: func(string) (diskspace.Stats, error) { return diskspace.Stats{Available: f.availableBytes}, nil },
		}
	}
	return f
}

func (f *fakeEtcd) RoundTrip(request *http.Request) (*http.Response, error) {
	address := netip.MustParseAddrPort(request.URL.Host)
	index, recorder := int(address.Addr().As4()[3]-1), httptest.NewRecorder()
	if f.isDown[index] {
		return nil, errors.New("connection refused")
	}
	if address.Port() == config.EtcdBootstrapPort {
		mux := http.NewServeMux()
		f.maintainers[index].RegisterHandlers(mux)
		mux.ServeHTTP(recorder, request)
		return recorder.Result(), nil
	}
	body, err := io.ReadAll(request.Body)
	_, _ = recorder.WriteString(f.callMethod(index, strings.TrimPrefix(request.URL.Path, "/v3/"), string(body)))
	return recorder.Result(), err
}

func (f *fakeEtcd) callMethod(index int, method, body string) string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	inUse := int64(fakeQuota)
	if f.isCompacted {
		inUse = f.liveBytes
	}
	switch method {
	case "maintenance/status":
		status := etcd.Status{Leader: 1, DBSize: f.sizes[index], DBSizeInUse: inUse}
		status.Header.MemberID, status.Header.Revision = etcd.ID(index+1), f.revision
		if f.hasAlarm {
			status.Errors = []string{"memberID:9 alarm:NOSPACE"}
		}
		response, _ := json.Marshal(status)
		return string(response)
	case "cluster/member/list":
		const entry = `{"ID": "%d", "peerURLs": ["https://127.0.0.%[1]d:2380"]}`
		return `{"members": [` + fmt.Sprintf(entry, 1) + "," + fmt.Sprintf(entry, 2) + "," + fmt.Sprintf(entry, 3) + "]}"
	case "kv/compaction":
		f.isCompacted = true
	case "maintenance/defragment":
		f.totalCount, f.activeCount = f.totalCount+1, f.activeCount+1
		f.maxActiveCount = max(f.maxActiveCount, f.activeCount)
		f.mutex.Unlock()
		time.Sleep(20 * time.Second)
		f.mutex.Lock()
		f.sizes[index], f.activeCount = inUse, f.activeCount-1
	case "maintenance/alarm":
		f.hasAlarm = f.hasAlarm && !strings.Contains(body, `"DEACTIVATE","memberID":"9"`)
		return `{"alarms": [{"memberID": "9", "alarm": "NOSPACE"}]}`
	}
	return "{}"
}

// runMaintainers runs the members that are up for ten minutes of synctest time.
func (f *fakeEtcd) runMaintainers(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	var group sync.WaitGroup
	for _, m := range f.maintainers {
		group.Go(func() { m.Run(ctx) })
	}
	group.Wait()
}

func TestMembersDefragmentSequentially(t *testing.T) {
	for name, test := range map[string]struct {
		liveMiB                 int64
		hasAlarm, expectedAlarm bool
		prepare                 func(*fakeEtcd)
		expectedCount           int
	}{
		"full of history":         {liveMiB: 100, hasAlarm: true, expectedCount: 3},
		"full of live data":       {liveMiB: 990, hasAlarm: true, expectedAlarm: true, expectedCount: 3},
		"full with a member down": {liveMiB: 100, hasAlarm: true, prepare: func(f *fakeEtcd) { f.isDown[1] = true }, expectedCount: 2},
		"full during a snapshot": {
			liveMiB: 100, hasAlarm: true, prepare: func(f *fakeEtcd) { f.maintainers[1].databaseMutex.RLock() }, expectedAlarm: true, expectedCount: 2,
		},
		"no disk space for the copy":    {liveMiB: 500, hasAlarm: true, prepare: func(f *fakeEtcd) { f.availableBytes = 400 << 20 }, expectedAlarm: true},
		"fragmented":                    {liveMiB: 700, expectedCount: 3},
		"not fragmented":                {liveMiB: 900},
		"fragmented with a member down": {liveMiB: 100, prepare: func(f *fakeEtcd) { f.isDown[1] = true }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFakeEtcd(test.liveMiB<<20, test.hasAlarm)
				if test.prepare != nil {
					test.prepare(f)
				}
				f.runMaintainers(t)
				if f.totalCount != test.expectedCount || f.maxActiveCount > 1 || f.hasAlarm != test.expectedAlarm {
					t.Errorf("got %d defragmentations, %d concurrent, alarm=%t; expected %d, at most 1, alarm=%t",
						f.totalCount, f.maxActiveCount, f.hasAlarm, test.expectedCount, test.expectedAlarm)
				}
			})
		})
	}
}

func TestAlarmClearsAfterDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeEtcd(fakeQuota, true)
		f.runMaintainers(t)
		f.liveBytes, f.revision, f.isCompacted = fakeQuota/2, f.revision+1, false
		if f.runMaintainers(t); f.hasAlarm {
			t.Errorf("the alarm is active with the sizes %v", f.sizes)
		}
	})
}

func TestRelayRequiresAdminCertificate(t *testing.T) {
	mux := http.NewServeMux()
	newFakeEtcd(0, false).maintainers[0].RegisterHandlers(mux)
	for method, adminStatus := range map[string]int{"kv/range": http.StatusOK, "maintenance/snapshot": http.StatusOK, etcd.SetQuotaMethod: http.StatusBadRequest} {
		for commonName, expected := range map[string]int{etcd.AdminCommonName: adminStatus, "cp2": http.StatusForbidden} {
			request, recorder := httptest.NewRequest(http.MethodPost, "/v3/"+method, strings.NewReader("{}")), httptest.NewRecorder()
			request.TLS = &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{{Subject: pkix.Name{CommonName: commonName}}}}}
			if mux.ServeHTTP(recorder, request); recorder.Code != expected {
				t.Errorf("%s as %s: got status %d, expected %d", method, commonName, recorder.Code, expected)
			}
		}
	}
}

func TestQuotaOverridePersistsUntilConfigChanges(t *testing.T) {
	path, restartCount := filepath.Join(t.TempDir(), "quota.env"), 0
	loadOverride := func(configured int64) *quotaOverride {
		q := &quotaOverride{path: path, configured: configured, restartEtcd: func(context.Context) error { restartCount++; return nil }}
		testutil.NoError(t, q.load())
		return q
	}
	testutil.NoError(t, loadOverride(100).setQuota(t.Context(), 200, 100))
	testutil.NoError(t, loadOverride(100).setQuota(t.Context(), 200, 200))
	if quota := loadOverride(100).getEffectiveQuota(); quota != 200 || restartCount != 1 {
		t.Errorf("got quota %d after %d restarts, expected 200 after 1", quota, restartCount)
	}
	quota := loadOverride(150).getEffectiveQuota()
	if _, err := os.Stat(path); quota != 150 || err == nil {
		t.Errorf("got quota %d and stat error %v, expected 150 and no file", quota, err)
	}
}
