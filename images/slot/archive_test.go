package slot_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/images/slot"
	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestMembersReadBackAligned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var archive slot.Archive
		for i, size := range rapid.SliceOfN(rapid.IntRange(1, 3*slot.Alignment), 0, 5).Draw(t, "sizes") {
			archive = archive.With(fmt.Sprint("m", i), extent.FromBytes(bytes.Repeat([]byte{byte(i + 1)}, size)))
		}
		encoded := extent.FromBytes(testutil.Must(testutil.Must(archive.Encode()).ReadAll()))
		read := testutil.Must(slot.Read(encoded))
		if len(read) != len(archive) {
			t.Fatalf("got %d members, expected %d", len(read), len(archive))
		}
		for _, m := range read {
			if !bytes.Equal(testutil.Must(read.ReadMember(m.Name)), testutil.Must(archive.ReadMember(m.Name))) {
				t.Fatalf("%s differs", m.Name)
			}
			if offset := m.Content.Extents[0].SourceOffset; offset%slot.Alignment != 0 {
				t.Fatalf("%s starts at unaligned offset %d", m.Name, offset)
			}
		}
	})
}

func TestVerifyReportsCorruptionAndUnsupportedVersion(t *testing.T) {
	base := imagetest.NewBase(t).Archive
	testutil.NoError(t, base.Verify(t.Context()))
	for expected, archive := range map[string]slot.Archive{
		"debian.img does not have the hash": base.With(slot.FileDebian, extent.FromBytes([]byte("other"))),
		"kernel does not have the hash":     base.Without(slot.FileKernel),
		"has format version 2":              base.With(slot.FileManifest, extent.FromBytes([]byte(`{"version": 2, "arch": 7}`))),
		"missing archive member base.json":  base.Without(slot.FileManifest),
	} {
		if err := archive.Verify(t.Context()); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

// observedFile is a file that calls afterWrite after each write.
type observedFile struct {
	*os.File
	afterWrite func()
}

func (w observedFile) WriteAt(p []byte, offset int64) (int, error) {
	defer w.afterWrite()
	return w.File.WriteAt(p, offset)
}

func TestConfigIsAppendedAtomically(t *testing.T) {
	archive := testutil.Must(imagetest.NewImage(t, slot.Spec{}, nil).BuildArchive())
	const size = 4 << 20
	path, config := filepath.Join(t.TempDir(), "slot"), bytes.Repeat([]byte("config"), 400_000)
	testutil.NoError(t, testutil.Must(archive.Encode()).Padded(size).WriteFile(t.Context(), path, 0o600))
	f := testutil.Must(os.OpenFile(path, os.O_RDWR, 0))
	defer f.Close()
	var stored []byte
	device := observedFile{f, func() {
		stored = testutil.Must(testutil.Must(slot.Read(testutil.Must(extent.FromFile(f)))).ReadMember(slot.FileConfig))
		if len(stored) > 0 && !bytes.Equal(stored, config) {
			t.Error("a partially written config is visible")
		}
	}}
	if err := archive.AppendConfig(device, 0, size/2, config); err == nil {
		t.Error("got no error for a config that exceeds the slot")
	}
	if err := archive.AppendConfig(device, 0, size, config); err != nil || len(stored) == 0 {
		t.Errorf("stored %d bytes with error %v, expected the config", len(stored), err)
	}
}
