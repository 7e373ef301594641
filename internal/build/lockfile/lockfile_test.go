package lockfile

import (
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/release"
)

func TestWritePinsPreservesOtherFields(t *testing.T) {
	c := &cluster.Cluster{Dir: t.TempDir()}
	testutil.NoError(t, File{Cluster: "demo", Generation: 3}.Write(c))
	testutil.Must(WritePins(t.Context(), c, release.Pins{Images: map[string]string{"example.com/a:1": "sha256:01"}}))
	if actual := testutil.Must(Read(c)); actual.Cluster != "demo" || actual.Generation != 3 || len(actual.Images) != 1 {
		t.Errorf("got %+v, expected cluster demo, generation 3 and one image", actual)
	}
}

func TestReadRejectsMissingOrNewerVersion(t *testing.T) {
	c := &cluster.Cluster{Dir: t.TempDir()}
	for content, expected := range map[string]string{"cluster: demo\n": "is corrupt", "version: 2\n": "use a newer kubekiln"} {
		testutil.WriteFile(t, GetPath(c), content, 0o644)
		if _, err := Read(c); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got error %v, expected %q", content, err, expected)
		}
	}
}
