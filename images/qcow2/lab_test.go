//go:build lab

package qcow2

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubekiln/kubekiln/images/extent"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func writeTempFile(t *testing.T, m extent.Map) string {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "disk"))
	if err == nil {
		err = errors.Join(m.WriteSparse(t.Context(), f), f.Close())
	}
	testutil.NoError(t, err)
	return f.Name()
}

func TestQEMUReadsTheSameDisk(t *testing.T) {
	var disk extent.Map
	for _, offset := range []int64{0, 1<<20 + 17, 512<<20 - 5, 3 << 30, 5 << 40} {
		disk.InsertAt(offset, extent.FromBytes(bytes.Repeat([]byte("kubekiln"), 20000)))
	}
	disk = disk.Padded(1 << 20)
	file := writeTempFile(t, Encode(disk))
	binaries.Run(t, "qemu-img", "check", "-f", "qcow2", file)
	binaries.Run(t, "qemu-img", "compare", "-f", "qcow2", "-F", "raw", file, writeTempFile(t, disk))
}

func TestQEMUAcceptsSeveralRefcountBlocks(t *testing.T) {
	const size = 5 << 30
	file := Encode(extent.FromSection(extent.Map{Size: size}, 0, size))
	file.Extents = file.Extents[:1] // The data is all zeros, and need not be written.
	binaries.Run(t, "qemu-img", "check", "-f", "qcow2", writeTempFile(t, file))
}

func TestOpenReadsQEMUOutput(t *testing.T) {
	disk := extent.Map{Size: 8 << 20}
	disk.InsertAt(3<<20+1, extent.FromBytes(bytes.Repeat([]byte("kubekiln"), 20000)))
	expected, _ := disk.ReadAll()
	for option, expectedErr := range map[string]error{"-ocompat=0.10": nil, "-ocluster_size=4096": nil, "-c": errUnsupported} {
		path := filepath.Join(t.TempDir(), "disk.qcow2")
		binaries.Run(t, "qemu-img", "convert", "-f", "raw", "-O", "qcow2", option, writeTempFile(t, disk), path)
		file, err := os.ReadFile(path)
		testutil.NoError(t, err)
		r, err := Open(bytes.NewReader(file))
		testutil.NoError(t, err)
		if actual, err := io.ReadAll(r); !errors.Is(err, expectedErr) || err == nil && !bytes.Equal(actual, expected) {
			t.Errorf("%s: read %d bytes with error %v, expected the disk or %v", option, len(actual), err, expectedErr)
		}
	}
}
