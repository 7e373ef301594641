package pin

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/release"
)

func TestManifestPinsOmitCredentials(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" || r.FormValue("token") != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, r.FormValue("ref"))
	}))
	defer server.Close()
	urlPrefix := strings.Replace(server.URL, "://", "://robot:hunter2@", 1) + "/m.yaml?token=hunter2&ref="
	r, refs := newTestResolver(t, t.TempDir(), release.Pins{}), []string{"v1", "v2"}
	for _, ref := range refs {
		testutil.NoError(t, r.pinDownload(t.Context(), r.release.ResolveManifest(urlPrefix+ref)))
	}
	if pins := fmt.Sprint(r.result); strings.Contains(pins, "hunter2") || strings.Contains(pins, "robot") || r.result.RemoveCredentials() {
		t.Errorf("the pins have credentials: %s", pins)
	}
	pinned := newTestResolver(t, "", r.result).release
	for _, ref := range refs {
		if actual := pinned.ResolveManifest(urlPrefix + ref).SHA256; actual != hashString(ref) {
			t.Errorf("ref=%s is pinned to %q, expected %q", ref, actual, hashString(ref))
		}
	}
}
