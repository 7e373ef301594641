package pin

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/client/download"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
	"github.com/kubekiln/kubekiln/release"
)

func hashString(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func newTestResolver(t *testing.T, mirror string, pins release.Pins) *resolver {
	c := &cluster.Cluster{Kubernetes: cluster.Releases[0]}
	set, err := release.Resolve(c, pins)
	testutil.NoError(t, err)
	return newResolver(Options{Cluster: c, Pins: pins, Mirror: mirror, Log: t.Logf}, set, []string{"amd64"})
}

func TestDownloadsArePinnedAndMirrored(t *testing.T) {
	var requests atomic.Int32
	publisher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, isSum := strings.CutSuffix(path.Base(r.URL.Path), ".sha256"); requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if isSum {
			_, _ = io.WriteString(w, hashString(name))
		} else {
			_, _ = io.WriteString(w, name)
		}
	}))
	defer publisher.Close()
	withChecksum := machine.Download{Name: "v1/a", URL: publisher.URL + "/a", ChecksumURL: publisher.URL + "/a.sha256"}
	withoutChecksum := machine.Download{Name: "v1/b", URL: publisher.URL + "/b"}
	expected := map[string]string{withChecksum.URL: hashString("a"), withoutChecksum.URL: hashString("b")}

	mirror := t.TempDir()
	for _, dir := range []string{"", mirror} {
		r := newTestResolver(t, dir, release.Pins{})
		testutil.NoError(t, errors.Join(r.pinDownload(t.Context(), withChecksum), r.pinDownload(t.Context(), withoutChecksum)))
		if !reflect.DeepEqual(r.result.Downloads, expected) {
			t.Errorf("pinned %v, expected %v", r.result.Downloads, expected)
		}
	}
	if content, _ := os.ReadFile(filepath.Join(mirror, "v1", "a")); string(content) != "a" {
		t.Errorf("the mirror contains %q", content)
	}

	before := requests.Load()
	testutil.NoError(t, newTestResolver(t, mirror, release.Pins{Downloads: expected}).pinDownload(t.Context(), withChecksum))
	if requests.Load() != before {
		t.Error("a file that is pinned and collected was fetched again")
	}
	err := newTestResolver(t, mirror, release.Pins{Downloads: map[string]string{withChecksum.URL: hashString("older")}}).pinDownload(t.Context(), withChecksum)
	if _, ok := errors.AsType[*download.MismatchError](err); !ok {
		t.Errorf("a file that changed since it was pinned: got %v", err)
	}
}

func pushRandomImage(t *testing.T, reference string) string {
	image, err := random.Image(100, 1)
	testutil.NoError(t, err)
	config, err := image.ConfigFile()
	testutil.NoError(t, err)
	config.OS, config.Architecture = "linux", "amd64"
	image, err = mutate.ConfigFile(image, config)
	testutil.NoError(t, err)
	// Kubernetes publishes Docker's manifest lists, not OCI indexes.
	list := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	index := mutate.AppendManifests(list, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	ref, err := name.ParseReference(reference)
	testutil.NoError(t, err)
	testutil.NoError(t, remote.WriteIndex(ref, index))
	digest, err := index.Digest()
	testutil.NoError(t, err)
	return digest.String()
}

func TestImagesArePinnedAndMirrored(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host := server.Listener.Addr().String()
	pause := release.Image{Component: "pause", Reference: host + "/site/pause:1", Origin: host + "/publisher/pause:1"}
	expected := map[string]string{pause.Reference: pushRandomImage(t, pause.Origin)}

	r := newTestResolver(t, "", release.Pins{})
	testutil.NoError(t, r.pinImages(t.Context(), []release.Image{pause}))
	if !reflect.DeepEqual(r.result.Images, expected) {
		t.Errorf("pinned %v, expected %v", r.result.Images, expected)
	}

	// After the tag is moved, the mirror must still receive the pinned digest, and the images that a manifest
	// references.
	pushRandomImage(t, pause.Origin)
	mirror := t.TempDir()
	r = newTestResolver(t, mirror, r.result)
	expected[host+"/app:1"] = pushRandomImage(t, host+"/app:1")
	manifest := filepath.Join(mirror, "app.yaml")
	testutil.NoError(t, os.WriteFile(manifest, []byte("containers:\n  - image: \""+host+"/app:1\"\n"), 0o644))
	testutil.NoError(t, r.recordManifestImages(manifest, false))
	testutil.NoError(t, r.pinImages(t.Context(), []release.Image{pause, pause}))

	index, err := layout.ImageIndexFromPath(filepath.Join(mirror, "images"))
	testutil.NoError(t, err)
	listed, err := index.IndexManifest()
	testutil.NoError(t, err)
	actual := map[string]string{}
	for _, m := range listed.Manifests {
		actual[m.Annotations["org.opencontainers.image.ref.name"]] += m.Digest.String()
	}
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("collected %v, expected %v", actual, expected)
	}
	_, err = os.Stat(filepath.Join(mirror, "amd64", "pause.tar"))
	testutil.NoError(t, err)
}
