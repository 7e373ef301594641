package baseos

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestCopyImageArchiveRenamesImage(t *testing.T) {
	for _, test := range []struct{ file, indexJSON, reference, expected string }{
		{"manifest.json", `[{"RepoTags":["old:1"]}]`, "example.com/pause:3", `"RepoTags":["example.com/pause:3"]`},
		{"manifest.json", `[{"RepoTags":["old:1"]},{}]`, "", `"RepoTags":["old:1"]`},
		{"manifest.json", `[{},{}]`, "pause:3", "exactly one image"},
		{"index.json", `{"manifests":[{"digest":"sha256:` + strings.Repeat("0", 64) + `"}]}`, "pause:3", `"io.containerd.image.name":"docker.io/library/pause:3"`},
		{"readme", "", "", "neither manifest.json nor index.json"},
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		sourcePath, targetPath := filepath.Join(t.TempDir(), "from"), filepath.Join(t.TempDir(), "to")
		if w.AddFS(fstest.MapFS{test.file: {Data: []byte(test.indexJSON)}}) != nil || w.Close() != nil ||
			os.WriteFile(sourcePath, archive.Bytes(), 0o600) != nil {
			t.Fatal("cannot create the archive")
		}
		var actual string
		if err := copyImageArchive(targetPath, sourcePath, test.reference); err != nil {
			actual = err.Error()
		} else {
			actual = string(testutil.Must(os.ReadFile(targetPath)))
		}
		if !strings.Contains(actual, test.expected) {
			t.Errorf("%s %s: got %q, expected %q", test.file, test.indexJSON, strings.ReplaceAll(actual, "\x00", ""), test.expected)
		}
	}
}

func TestImagePulledFromMirrorKeepsOriginalReference(t *testing.T) {
	mirror := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer mirror.Close()
	pushed := testutil.Must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "arm64"}))
	testutil.NoError(t, remote.Write(testutil.Must(name.ParseReference(mirror.Listener.Addr().String()+"/team/app:1")), pushed))
	// The same server is also the origin registry, but it has the image only under the mirror's path.
	host := "localhost" + strings.TrimPrefix(mirror.URL, "http://127.0.0.1")
	o := Options{Arch: "arm64", Cluster: &cluster.Cluster{Registries: []cluster.Registry{{Host: host, Mirrors: []string{mirror.URL + "/v2/team"}}}}}
	image, path := containerImage{Reference: host + "/app:1"}, filepath.Join(t.TempDir(), "app.tar")
	testutil.NoError(t, image.writeArchive(t.Context(), o, path))
	tag := testutil.Must(name.NewTag(image.Reference))
	if actual := testutil.Must(testutil.Must(tarball.ImageFromPath(path, &tag)).ConfigName()); actual != testutil.Must(pushed.ConfigName()) {
		t.Errorf("the archive contains image %s, expected the pushed image", actual)
	}
	o.Arch = "amd64"
	if err := image.writeArchive(t.Context(), o, path); err == nil || !strings.Contains(err.Error(), "for arm64, not amd64") {
		t.Errorf("got %v, expected an architecture mismatch", err)
	}
}
