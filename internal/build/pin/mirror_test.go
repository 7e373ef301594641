package pin

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/mirror"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/release"
)

// serveRegistry returns the host of a registry that requires the credentials of user, if not empty, and fails the test
// on any others.
func serveRegistry(t *testing.T, user string) string {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch actual, _, _ := r.BasicAuth(); actual {
		case user:
			images.ServeHTTP(w, r)
		case "":
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			t.Errorf("the registry of %q received the credentials of %q", user, actual)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestPushTargetsFirstPullLocation(t *testing.T) {
	publisher, mirrored, site, cache := serveRegistry(t, ""), serveRegistry(t, ""), serveRegistry(t, "site"), serveRegistry(t, "cache")
	mirrorDir := t.TempDir()
	r := newTestResolver(t, mirrorDir, release.Pins{})
	r.Cluster.Images.Repository = site + "/k8s"
	expected := map[string]string{
		site + "/k8s/pause:1":       pushRandomImage(t, publisher+"/pause:1"),
		site + "/k8s/calico/node:1": pushRandomImage(t, publisher+"/calico/node:1"),
		cache + "/hub/team/app:1":   pushRandomImage(t, mirrored+"/team/app:1"),
	}
	pushRandomImage(t, publisher+"/team/other:1")
	for image, addon := range map[string]bool{publisher + "/calico/node:1": true, mirrored + "/team/app:1": false, publisher + "/team/other:1": false} {
		manifest := filepath.Join(t.TempDir(), "manifest.yaml")
		testutil.NoError(t, os.WriteFile(manifest, []byte("image: "+image+"\n"), 0o644))
		testutil.NoError(t, r.recordManifestImages(manifest, addon))
	}
	testutil.NoError(t, r.pinImages(t.Context(), []release.Image{{Reference: site + "/k8s/pause:1", Origin: publisher + "/pause:1"}}))

	r.Cluster.Registries = []cluster.Registry{
		{Host: mirrored, Username: "origin", Password: "x", Mirrors: []string{"http://" + cache + "/v2/hub"}},
		{Host: site, Username: "site", Password: "x"},
		{Host: cache, Username: "cache", Password: "x"},
	}
	var pushed []string
	skipped, err := mirror.Push(t.Context(), r.Cluster, mirrorDir, func(name string) { pushed = append(pushed, name) })
	testutil.NoError(t, err)
	if len(pushed) != len(expected) || !slices.Equal(skipped, []string{publisher + "/team/other:1"}) {
		t.Errorf("pushed %v, and skipped %v", pushed, skipped)
	}
	users := map[string]string{site: "site", cache: "cache"}
	for reference, digest := range expected {
		ref, err := name.ParseReference(reference)
		testutil.NoError(t, err)
		descriptor, err := remote.Head(ref, remote.WithAuth(&authn.Basic{Username: users[ref.Context().RegistryStr()], Password: "x"}))
		testutil.NoError(t, err)
		if descriptor.Digest.String() != digest {
			t.Errorf("%s has the digest %s, expected %s", reference, descriptor.Digest, digest)
		}
	}
}
