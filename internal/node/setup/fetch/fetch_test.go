//go:build linux

package fetch

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

// newDownload returns the download of a binary whose content equals its name.
func newDownload(name, url string) machine.Download {
	return machine.Download{
		Name: name, URL: url, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(name))),
		Binaries: []machine.Binary{{Path: "/opt/bin/" + name}},
	}
}

func TestInstallBinaries(t *testing.T) {
	requests := make(chan string, 10)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.URL.Path[1:]
		_, _ = io.WriteString(w, r.URL.Path[1:])
	}))
	defer mirror.Close()
	root, seed := t.TempDir(), t.TempDir()
	for name, content := range map[string]string{"seeded": "seeded", "corrupt": "bad"} {
		testutil.WriteFile(t, filepath.Join(seed, name), content, 0o644)
	}
	var downloads []machine.Download
	for _, name := range []string{"seeded", "corrupt", "remote"} {
		downloads = append(downloads, newDownload(name, mirror.URL+"/"+name))
	}
	openSeed := func() (string, func()) { return seed, func() {} }
	assertDownloads := func(expected ...string) {
		t.Helper()
		testutil.NoError(t, installBinaries(t.Context(), root, downloads, openSeed))
		var actual []string
		for len(requests) > 0 {
			actual = append(actual, <-requests)
		}
		if slices.Sort(actual); !slices.Equal(actual, expected) {
			t.Errorf("got requests %q, expected %q", actual, expected)
		}
		for _, d := range downloads {
			if content, _ := os.ReadFile(filepath.Join(root, d.Binaries[0].Path)); string(content) != d.Name {
				t.Errorf("got content %q, expected %q", content, d.Name)
			}
		}
	}
	assertDownloads("corrupt", "remote")
	assertDownloads()

	os.Remove(filepath.Join(root, "opt/bin/corrupt"))
	newer := newDownload("newer", mirror.URL+"/newer")
	newer.Binaries = downloads[2].Binaries
	downloads[2] = newer
	assertDownloads("corrupt", "newer")

	err := installBinaries(t.Context(), root, []machine.Download{newDownload("missing", "")}, openSeed)
	if err == nil || !strings.Contains(err.Error(), "missing was not found on an attached seed ISO") {
		t.Errorf("got %v, expected an error about the missing seed file", err)
	}
}
