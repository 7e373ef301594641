package backup

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/node/etcdmember/diskspace"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

var baseTime = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func newTestManager(dir string, retainedCount int, url string) *manager {
	return &manager{
		Etcd: &config.Etcd{SnapshotInterval: time.Hour, SnapshotRetention: retainedCount, UploadURL: url}, dir: dir, prefix: "prod-cp1-",
		writeSnapshot:  func(_ context.Context, w io.Writer) error { _, err := io.WriteString(w, "data"); return err },
		statFilesystem: func(string) (diskspace.Stats, error) { return diskspace.Stats{Total: 1 << 40, Available: 1 << 40}, nil },
	}
}

func TestBackupsRetainNewestSnapshots(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir, retainedCount := t.TempDir(), rapid.IntRange(1, 3).Draw(rt, "retainedCount")
		testutil.WriteFile(t, filepath.Join(dir, "notes"), "", 0o600)
		testutil.WriteFile(t, filepath.Join(dir, ".prod-cp1-x.tmp"), "", 0o600)
		var expected []string
		var last time.Time
		now := baseTime
		for _, minutes := range rapid.SliceOfN(rapid.IntRange(0, 90), 1, 6).Draw(rt, "minutes") {
			now = now.Add(time.Duration(minutes) * time.Minute)
			snapshotFails := len(expected) > 0 && rapid.Bool().Draw(rt, "snapshotFails")
			// Each iteration simulates a new process, as after a reboot.
			b := newTestManager(dir, retainedCount, "")
			if snapshotFails {
				b.writeSnapshot = func(context.Context, io.Writer) error { return errors.New("etcd is unavailable") }
			}
			due := now.Sub(last) >= time.Hour
			if err := b.reconcileSnapshots(t.Context(), now); (err != nil) != (snapshotFails && due) {
				rt.Fatal(err)
			}
			if due && !snapshotFails {
				last, expected = now, append(expected, b.prefix+now.Format(etcd.SnapshotSuffix))
			}
		}
		expected = append([]string{"notes"}, expected[max(0, len(expected)-retainedCount):]...)
		files, err := os.ReadDir(dir)
		testutil.NoError(t, err)
		if !slices.EqualFunc(files, expected, func(f os.DirEntry, name string) bool { return f.Name() == name }) {
			rt.Fatalf("the directory contains %v, expected %v", files, expected)
		}
	})
}

func TestUploadRetriesUntilStored(t *testing.T) {
	statuses, puts := make(chan int, 1), make(chan string, 8)
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			body, _ := io.ReadAll(r.Body)
			puts <- r.URL.String() + " " + string(body)
			w.Header().Set("Location", "/login")
			w.WriteHeader(<-statuses)
		}
	}))
	defer store.Close()
	b := newTestManager(t.TempDir(), 1, store.URL+"/etcd/?sig=secret")
	for _, status := range []int{http.StatusForbidden, http.StatusFound, http.StatusCreated} {
		statuses <- status
		err := b.reconcileSnapshots(t.Context(), baseTime)
		if (err == nil) != (status == http.StatusCreated) || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("status %d: got error %v, expected an error without the signature unless the status is 201", status, err)
		}
		if actual, expected := <-puts, "/etcd/prod-cp1-20300102T120000Z.db?sig=secret data"; actual != expected {
			t.Errorf("uploaded %q, expected %q", actual, expected)
		}
	}
	if err := b.reconcileSnapshots(t.Context(), baseTime); err != nil || len(puts) > 0 {
		t.Errorf("got error %v and %d more uploads of a stored snapshot, expected none", err, len(puts))
	}
}
