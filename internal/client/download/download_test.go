package download

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/machine"
)

func hashString(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func serveFiles(t *testing.T, files map[string]string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := files[r.URL.Path]; ok {
			_, _ = io.WriteString(w, content)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func listFiles(root string) (listing string) {
	names, _ := filepath.Glob(filepath.Join(root, "*", "*"))
	for _, name := range names {
		content, _ := os.ReadFile(name)
		listing += fmt.Sprintf("%s=%s ", filepath.Base(name), content)
	}
	return listing
}

func TestSaveRetriesTruncatedAndCorruptResponses(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		switch requests.Add(1) {
		case 1:
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "longer, and truncated")
		case 2:
			_, _ = io.WriteString(w, "wrong")
		default:
			_, _ = io.WriteString(w, "good")
		}
	}))
	defer server.Close()
	var log string
	root := t.TempDir()
	c := Client{Log: func(format string, args ...any) { log += fmt.Sprintf(format, args...) }}
	if _, err := c.Save(t.Context(), filepath.Join(root, "d", "a"), server.URL, hashString("good")); err != nil || listFiles(root) != "a=good " {
		t.Errorf("got %q, %v", listFiles(root), err)
	}
	if !strings.Contains(log, "unexpected EOF") || !strings.Contains(log, "checksum mismatch: "+server.URL) {
		t.Errorf("the log is %q", log)
	}
}

func TestFallsBackToOriginOnlyForMissingFile(t *testing.T) {
	url := serveFiles(t, map[string]string{"/origin": "good", "/corrupt": "bad"})
	for mirror, expected := range map[string]string{"/absent": "good", "/corrupt": ""} {
		d := machine.Download{URL: url + mirror, Origin: url + "/origin", SHA256: hashString("good")}
		if actual, err := (Client{Attempts: 1}).FetchContent(t.Context(), d); string(actual) != expected {
			t.Errorf("%s: got %q, %v", mirror, actual, err)
		}
	}
}

func TestFetchBytesStopsAtPermanentError(t *testing.T) {
	url := serveFiles(t, map[string]string{"/big": strings.Repeat("x", MaxBytes+1)})
	for path, expected := range map[string]string{"/big": "larger than 32 MiB", "/absent": "404"} {
		if _, err := (Client{Attempts: 100}).FetchBytes(t.Context(), url+path, ""); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestBackoffExceedsLimitOnlyAfterPermanentErrors(t *testing.T) {
	backoff, transient := newBackoff(), errors.New("connection reset")
	if actual := backoff(retry.Failure{Err: transient}); actual != initialRetryDelay {
		t.Errorf("got initial delay %s, expected %s", actual, initialRetryDelay)
	}
	for range 100 {
		backoff(retry.Failure{Err: transient})
	}
	if actual := backoff(retry.Failure{Err: permanentError{errNotFound}}); actual != 2*maxRetryDelay {
		t.Errorf("got %s after a permanent error, expected %s", actual, 2*maxRetryDelay)
	}
	if actual := backoff(retry.Failure{Err: transient}); actual != maxRetryDelay {
		t.Errorf("got %s after a transient error, expected %s", actual, maxRetryDelay)
	}
}

func TestFindChecksum(t *testing.T) {
	a, b := hashString("a"), hashString("b")
	for list, expected := range map[string]string{
		a:                                   a,
		strings.ToUpper(a) + " *./runc\r\n": a,
		"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + b + "  runc.asc\n" + a + "  runc\n": a,
		b + "  other\n":            "",
		"<html>not found</html>\n": "",
	} {
		if actual := findChecksum(list, "runc"); actual != expected {
			t.Errorf("%q: got %q, expected %q", list, actual, expected)
		}
	}
}

func TestErrorOmitsUserInfoAndQuery(t *testing.T) {
	for _, server := range []string{serveFiles(t, nil), "http://127.0.0.1:1"} {
		_, err := Client{Attempts: 1}.FetchBytes(t.Context(), strings.Replace(server, "//", "//me:secret@", 1)+"/a.yaml?sig=secret", "")
		if err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), "/a.yaml") {
			t.Errorf("got %v", err)
		}
	}
}
