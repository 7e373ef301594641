package images_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/images"
	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/layout"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestISOIsReproducibleWithUniqueGUID(t *testing.T) {
	iso := func(config string) []byte {
		return testutil.Must(testutil.Must(imagetest.NewImage(t, slot.Spec{Cluster: "demo"}, []byte(config)).BuildISO()).ReadAll())
	}
	first, repeated, other := iso("one"), iso("one"), iso("two")
	if !bytes.Equal(first, repeated) {
		t.Error("two ISOs built from the same input differ")
	}
	guid := func(iso []byte) string {
		return testutil.Must(layout.ReadTable(extent.FromBytes(iso))).FindPartition(layout.PartInstaller).GUID.String()
	}
	if guid(first) == guid(other) {
		t.Error("the ISOs of two machines have the same partition GUID")
	}
	if !bytes.Contains(first, []byte("set guid="+guid(first))) {
		t.Error("the partition GUID is missing from the GRUB configuration")
	}
}

func TestBootScriptQuotesKernelArguments(t *testing.T) {
	system := images.NewSystem(imagetest.NewBase(t), extent.Map{}, []string{`a=$root;reboot`, `b='#`})
	script := string(testutil.Must(system.Archive.ReadMember(slot.FileBootScript)))
	if expected := ` 'a=$root;reboot' 'b='\''#' "$@"`; !strings.Contains(script, expected) {
		t.Errorf("the script does not contain %s:\n%s", expected, script)
	}
}

func TestSBOMHasPackageURLs(t *testing.T) {
	sbom := string(testutil.Must(images.RenderSBOM(imagetest.NewBase(t).Manifest)))
	if expected := `"pkg:deb/debian/libstdc%2B%2B6@1%3A14?distro=debian-13"`; !strings.Contains(sbom, expected) {
		t.Errorf("the SBOM does not contain %s:\n%s", expected, sbom)
	}
}
