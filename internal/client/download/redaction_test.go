package download

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestErrorsOmitCredentials(t *testing.T) {
	host := strings.TrimPrefix(serveFiles(t, map[string]string{"/present": "content"}), "http://")
	for _, url := range []string{
		"http://hunter2@" + host + "/absent", "http://u:hunter2@" + host + "/present?sig=hunter2", "http://u:hunter2@" + host + "/%zz",
	} {
		if _, err := (Client{Attempts: 1}).FetchBytes(t.Context(), url, hashString("other")); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error is %v, expected one without the credential", url, err)
		}
	}
}

func TestRedirectTargetDoesNotReceiveTheQuery(t *testing.T) {
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Referer()) }))
	defer target.Close()
	origin := httptest.NewServer(http.RedirectHandler(target.URL, http.StatusFound))
	defer origin.Close()
	if referer, err := (Client{Attempts: 1}).FetchBytes(t.Context(), origin.URL+"/a?token=hunter2", ""); err != nil || len(referer) > 0 {
		t.Errorf("Referer is %q and error is %v, expected neither", referer, err)
	}
}
