package unpack

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/internal/lib/gzip"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

var client = download.Client{Attempts: 3}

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

func buildArchive(t *testing.T, names ...string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range names {
		testutil.NoError(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(name))}))
		_, _ = io.WriteString(w, name)
	}
	w.Close()
	return string(gzip.Compress(out.Bytes()))
}

func listFiles(root string) (listing string) {
	names, _ := filepath.Glob(filepath.Join(root, "*", "*"))
	for _, name := range names {
		content, _ := os.ReadFile(name)
		listing += fmt.Sprintf("%s=%s ", filepath.Base(name), content)
	}
	return listing
}

func TestInstallExtractsOnlyListedMembers(t *testing.T) {
	content := buildArchive(t, "./a", "../../escape", "bin/b", "c")
	url, root := serveFiles(t, map[string]string{"/x.tgz": content, "/sums": hashString("") + "  y.tgz\n" + hashString(content) + "  x.tgz\n"}), t.TempDir()
	d := machine.Download{Name: "v1/x.tgz", URL: url + "/x.tgz", ChecksumURL: url + "/sums", Binaries: []machine.Binary{
		{Member: "bin/b", Path: "/opt/b"}, {Member: "a", Path: "/opt/a"},
	}}
	if err := InstallBinaries(t.Context(), client, root, d, ""); err != nil || listFiles(root) != "a=./a b=bin/b " {
		t.Errorf("got %q, %v", listFiles(root), err)
	}
	d.Binaries[0].Member = "absent"
	if err := InstallBinaries(t.Context(), client, root, d, ""); err == nil || !strings.Contains(err.Error(), "has no member absent") {
		t.Errorf("got %v", err)
	}
}

func TestCorruptContentIsNeverInstalled(t *testing.T) {
	url, root, local := serveFiles(t, map[string]string{"/a": "bad"}), t.TempDir(), filepath.Join(t.TempDir(), "a")
	testutil.WriteFile(t, local, "bad", 0o644)
	d := machine.Download{URL: strings.Replace(url, "//", "//me:hunter2@", 1) + "/a", SHA256: hashString("good"), Binaries: []machine.Binary{{Path: "/opt/a"}}}
	for _, source := range []string{"", local} {
		err := InstallBinaries(t.Context(), client, root, d, source)
		e, ok := errors.AsType[*download.MismatchError](err)
		if !ok || e.Actual != hashString("bad") || strings.Contains(e.Source, "hunter2") || listFiles(root) != "" {
			t.Errorf("got %q, %v", listFiles(root), err)
		}
	}
}
