package mirror

import (
	"io"
	"log"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestPushSendsLatestImageOfEachReference(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host, dir := server.Listener.Addr().String(), t.TempDir()
	source, destination := testutil.Must(name.ParseReference(host+"/publisher/app:1")), host+"/site/app:1"
	for range 2 {
		testutil.NoError(t, remote.Write(source, testutil.Must(random.Image(100, 1))))
		testutil.NoError(t, AddImage(dir, testutil.Must(remote.Get(source)), destination))
	}

	c := &cluster.Cluster{}
	c.Images.Repository = host + "/site"
	var pushed []string
	skipped, err := Push(t.Context(), c, dir, func(reference string) { pushed = append(pushed, reference) })
	testutil.NoError(t, err)
	if !slices.Equal(pushed, []string{destination}) || len(skipped) > 0 {
		t.Errorf("pushed %v and skipped %v, expected only a push of %s", pushed, skipped, destination)
	}
	actual := testutil.Must(remote.Head(testutil.Must(name.ParseReference(destination)))).Digest
	if expected := testutil.Must(remote.Head(source)).Digest; actual != expected {
		t.Errorf("got digest %s, expected %s", actual, expected)
	}
}
