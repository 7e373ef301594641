//go:build lab

package images_test

import (
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
)

func TestReferenceToolsAcceptAllFormats(t *testing.T) {
	img := imagetest.NewImage(t, slot.Spec{Cluster: "demo"}, []byte("the config"))
	writeImage := func(content extent.Map, err error) string {
		path := filepath.Join(t.TempDir(), "image")
		if err != nil || content.WriteFile(t.Context(), path, 0o600) != nil {
			t.Fatal("write the image: ", err)
		}
		return path
	}
	imagetest.CheckTable(t, writeImage(img.BuildDisk()))
	iso := writeImage(img.BuildISO())
	imagetest.CheckTable(t, iso)
	imagetest.CheckISO(t, iso)

	unpack := `cd "$(dirname "$1")" && busybox cpio -i <"$1" && tar -xOf node.tar config.ign`
	if actual := binaries.Run(t, "sh", "-c", unpack, "sh", writeImage(img.BuildNodeInitrd())); actual != "the config" {
		t.Errorf("cpio and tar extracted %q, expected %q", actual, "the config")
	}
}
